"""A fast search ends where exact search does."""

import numpy as np
import pytest

from aan_plugin.engine.engine import Engine
from aan_plugin.engine.fast import guarded_search, repeats_itself, with_fast_search
from aan_plugin.engine.search import Request, SearchOptions
from aan_plugin.engine.spec import EOS
from tests.engine.checks import build_case


@pytest.mark.parametrize(
    ("text", "repeats"),
    [("", False), ("aa", False), ("abcdabefgh", False), ("aaa", True), ("xyzwababab", True), ("abcdefabcdef", True)],
)
def test_a_source_repeats_itself(text, repeats):
    assert repeats_itself(np.array([*map(ord, text), EOS])) == repeats


def test_repeats_and_what_runs_to_its_limit_get_the_results_of_exact_search():
    spec, weights, _, _ = build_case(1)
    rng, engine, exact = np.random.default_rng(0), Engine(spec, weights, precision="fp32"), SearchOptions()
    plain = [Request([*4 + rng.permutation(30)[:5], EOS], 8) for _ in range(40)]
    repeating = [Request([*[4 + number, 5] * 5, EOS], 8) for number in range(20)]
    requests, fast = [*plain, *repeating], with_fast_search(exact, 1, selects=False)
    expected, unguarded = engine.search(requests, exact), engine.search(requests, fast)
    found = [best.tokens.tolist() for (best,) in guarded_search(engine, requests, fast)]
    mended = {"limit": 0, "repeats": 0}
    for request, tokens, (right,), (quick,) in zip(requests, found, expected, unguarded, strict=True):
        cause = "repeats" if request in repeating else "limit" if quick.truncated else None
        assert tokens == (right if cause else quick).tokens.tolist()
        if cause:
            mended[cause] += tokens != quick.tokens.tolist()
    assert all(mended.values())
