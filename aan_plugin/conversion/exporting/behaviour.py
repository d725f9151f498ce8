"""What `aan export` and `aan import` record of a model's job: whether it translates, and how long its output is."""

import logging
from dataclasses import dataclass
from typing import Any

from aan_plugin.errors import InputError
from aan_plugin.formats.folder import Defaults
from aan_plugin.inference.settings import Settings

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Behaviour:
    """The flags of those names. None leaves the choice to the model."""

    translates: bool | None = None
    min_len: int | None = None
    max_len_a: float | None = None
    max_len_b: int | None = None

    def decide_translates(self, evidence_against: str | None) -> bool:
        if self.translates is not None:
            return self.translates
        if evidence_against:
            logger.info(
                "the model is taken not to translate, since %s; if it does, pass --translates", evidence_against
            )
        return not evidence_against

    def apply_lengths(self, own: Defaults, room: int) -> Defaults:
        """``room`` is how many pieces the decoder's positions hold.

        As in `aan translate`, a length limit replaces both the least and the greatest length of an imported model.
        """
        given = {"min_len": self.min_len, "max_len_a": self.max_len_a, "max_len_b": self.max_len_b}
        if self.max_len_a is not None or self.max_len_b is not None:
            own = own._replace(min_len=None, max_len=None)
        changes: dict[str, Any] = {name: value for name, value in given.items() if value is not None}
        defaults = own._replace(**changes)

        fixed_limit = defaults.max_len
        if defaults.max_len_a == 0:
            fixed_limit = Settings.max_len_b if defaults.max_len_b is None else defaults.max_len_b
        if fixed_limit == 0:
            raise InputError("--max-len-a 0 with --max-len-b 0 leaves no room for any output")
        if self.min_len is not None:
            if self.min_len > room:
                raise InputError(f"--min-len {self.min_len} is more than the {room} pieces that the model can write")
            if fixed_limit is not None and self.min_len > fixed_limit:
                raise InputError(
                    f"--min-len {self.min_len} is above the length limit of {fixed_limit}; raise --max-len-b"
                )
        return defaults
