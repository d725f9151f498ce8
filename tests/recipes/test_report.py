import random

from sacrebleu.metrics import BLEU
from sacrebleu.significance import PairedTest

from aan_plugin.recipes.report import p_values


def test_the_p_value_for_chinese_is_from_the_chinese_tokeniser(tmp_path):
    """Two equally good systems. To the default tokeniser each line is one word, and their p is 0.001."""
    rng = random.Random(0)
    references = [f"第{number}只狗在公园里跑。" for number in "一二三四五六七八九十" * 3]
    outputs = {name: [line[: rng.randint(5, 9)] for line in references] for name in ("transformer", "aan")}
    for name, lines in outputs.items():
        (tmp_path / name).mkdir()
        log = "".join(f"D-{number}\t-1\t{line}\n" for number, line in enumerate(lines))
        (tmp_path / name / "test.log").write_text(log, "utf-8")
    found = p_values([tmp_path / name for name in outputs], references, "test", "zh", False)
    _, expected = PairedTest(list(outputs.items()), {"": BLEU(tokenize="zh")}, [references], "bs", 1000)()
    assert found["aan"] == expected["BLEU"][1].p_value > 0.05
