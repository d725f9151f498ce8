"""The bounds on what a server takes in."""

from dataclasses import dataclass

MIB = 2**20
SENTENCES_PER_MIB = 20_000  # more than prose has, even in captions


@dataclass(frozen=True)
class Limits:
    """The first three are the user's, and the others follow from them.

    Attributes:
        body: the bytes of one request.
        queue: the requests that are held, from their headers to the end of their answers.
        sentences: those of one request.
    """

    body: int = MIB
    queue: int = 256
    sentences: int = SENTENCES_PER_MIB

    @property
    def breaks(self) -> int:
        """The line breaks, tabs, tags and braces of one request. Parsing takes memory for each."""
        return 4 * self.sentences

    @property
    def all_bodies(self) -> int:
        return 16 * max(self.body, MIB)

    @property
    def all_sentences(self) -> int:
        return 2 * self.sentences

    @property
    def connections(self) -> int:
        return max(1024, 4 * self.queue)


def usual_sentences(body: int) -> int:
    """A limit on sentences that lets a body of this many bytes be all prose."""
    return SENTENCES_PER_MIB * max(body, MIB) // MIB
