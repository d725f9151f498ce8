"""The drafts of a part, as the stages of the pipeline replace one with better ones."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from aan_plugin.text.pipeline.checks import Faults
from aan_plugin.text.pipeline.parts import Draft
from aan_plugin.text.pipeline.repairs import Tries
from aan_plugin.text.pipeline.restoring import Restored


@dataclass
class DraftNode:
    """A draft that is kept until a repair does better. Then ``better`` has those that take its place."""

    draft: Draft
    faults: Faults
    tries: Tries | None = None
    restored: Restored | None = None
    better: list["DraftNode"] = field(default_factory=list)

    def leaves(self) -> Iterator["DraftNode"]:
        if not self.better:
            yield self
        for node in self.better:
            yield from node.leaves()
