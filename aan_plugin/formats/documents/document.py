"""What every format gives the pipeline, and takes back from it."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Protocol

from aan_plugin.text.pipeline.masks import Masked


class Document(Protocol):
    """A parsed text. Each segment is translated by itself, and all else comes back as it was."""

    @property
    def segments(self) -> Sequence[Masked]:
        """The prose, in any number of sentences, with the format's inline syntax as spans that are ``markup``."""

    def write(self, translations: Sequence[Masked]) -> str:
        """The text with a translation in each segment's place. It may be called again, with other translations.

        A translation has each span of its segment once, and more that the pipeline found in the prose, which are not
        ``markup``. Tags keep their order, and a WORD stays between the same pair of them.
        """


class StrictDocument(ABC):
    """A `Document` whose format cannot hold every translation. It writes the source in the place of such a one."""

    @abstractmethod
    def unwritable(self, translations: Sequence[Masked]) -> list[int]:
        """The numbers of the segments that keep their source for that reason."""
