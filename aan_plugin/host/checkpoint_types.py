"""Since 2.6, torch.load refuses the settings in a fairseq checkpoint, so an unpatched build cannot read its own."""

import argparse

import numpy as np
import torch


def allow_plain_data() -> None:
    """Allow the Namespace and the numpy values that checkpoints hold. None of them can run code."""
    if hasattr(torch.serialization, "add_safe_globals"):
        builders = [value.__reduce__()[0] for value in (np.float64(0), np.zeros(0))]
        dtypes = {type(np.dtype(code)) for code in "?ilqfd"}
        allowed: list = [argparse.Namespace, np.dtype, np.ndarray, *builders, *dtypes]
        torch.serialization.add_safe_globals(allowed)
