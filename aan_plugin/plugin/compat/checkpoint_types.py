"""Since 2.6, torch.load refuses the settings in a fairseq checkpoint, so an unpatched build cannot read its own."""

import torch

from aan_plugin.formats import unpickling


def allow_plain_data() -> None:
    """Give torch our list of the data that checkpoints hold. None of it can run code."""
    if torch.__version__ >= "2.6":  # torch's version compares as a version, not as a string
        torch.serialization.add_safe_globals(unpickling.safe_globals())
