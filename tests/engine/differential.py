"""Repeats each call of a set of kernels with the torch reference, and compares the buffers."""

import copy

import numpy as np
import torch

from aan_plugin.engine.kernels.contract import Embedding, Kernels, Norm, PackedSelector, Shortlists
from aan_plugin.engine.kernels.reference import TorchKernels
from aan_plugin.engine.kernels.torch_common import TorchMatrix
from aan_plugin.engine.search_state import RowIndex, SearchState
from tests.helpers import CPU


class Differential(Kernels):
    """Mixed into a set of kernels: repeats each call with the reference on copies, and compares all the buffers."""

    tolerance = 2e-4
    reference = TorchKernels(CPU, "fp32")
    skipped = frozenset()
    seen: set
    twins: dict  # the reference's own packed matrices and shortlists, by the id of ours

    def record(self, work, most_repeats=1):
        return work

    def run(self, work):
        work()

    def pack(self, weight, bias):
        packed = super().pack(weight, bias)
        self.twins[id(packed)] = self.reference.pack(weight, bias)
        return packed

    def pack_after_relu(self, weight, bias):
        return self.pack(weight, bias)

    def shortlists(self, output, slots, size):
        lists = super().shortlists(output, slots, size)
        self.twins[id(lists)] = self.reference.shortlists(self.twins[id(output)], slots, size)
        return lists

    def for_reference(self, argument):
        if id(argument) in self.twins:
            return self.twins[id(argument)]
        if isinstance(argument, np.ndarray | torch.Tensor):
            return _as_tensor(argument).clone()
        if isinstance(argument, RowIndex | Norm | Embedding | PackedSelector):
            return type(argument)(*map(self.for_reference, argument))
        if isinstance(argument, SearchState):
            argument = copy.copy(argument)
            vars(argument).update({name: self.for_reference(value) for name, value in vars(argument).items()})
        return argument


def _as_tensor(buffer):
    if isinstance(buffer, np.ndarray) and buffer.dtype == np.uint16:  # the native kernels' bf16
        return torch.from_numpy(buffer.view(np.int16)).view(torch.bfloat16).float()
    return torch.as_tensor(buffer)


def _buffers(argument):
    if isinstance(argument, SearchState):
        return [argument.status, argument.kept_at, argument.kept_scores]
    if isinstance(argument, Shortlists):
        return [argument.ids]
    if isinstance(argument, RowIndex):
        return list(argument)
    return [argument] if isinstance(argument, np.ndarray | torch.Tensor) else []


def _compare(name):
    def method(self, *arguments):
        if name in self.skipped:
            return getattr(super(Differential, self), name)(*arguments)
        twins = [self.for_reference(argument) for argument in arguments]
        getattr(self.reference, name)(*twins)
        getattr(super(Differential, self), name)(*arguments)
        self.seen.add(name)
        if name == "add_norm" and twins[3] is not None:  # y is the left half of the gated pair, but not in the copies
            twins[3][:, : twins[0].shape[1]] = twins[0]
        if name == "attend_cache" or name.endswith("candidates"):  # what spare rows get is not defined
            rows = next(argument for argument in twins if isinstance(argument, RowIndex))
            for i in range(1 if name == "attend_cache" else 2):
                twins[i][rows.slot == self.idle] = torch.as_tensor(arguments[i])[rows.slot == self.idle] = 0
        if name == "locate":
            self.idle = arguments[2].idle
        if name.endswith("candidates"):  # one that cannot be chosen may name any token, and near-ties may swap
            scores, tokens = twins[:2]
            near = torch.isclose(scores[:, :, None], scores[:, None], atol=self.tolerance).sum(2) > 1
            tokens.copy_(torch.where(near | scores.isinf(), torch.as_tensor(arguments[1]), tokens))
        for ours, theirs in zip(arguments, twins, strict=True):
            if not isinstance(theirs, TorchMatrix):
                found = [_as_tensor(buffer) for buffer in _buffers(ours)]
                close = {"atol": self.tolerance, "rtol": self.tolerance, "msg": lambda message: f"{name}: {message}"}
                torch.testing.assert_close(found, _buffers(theirs), **close)

    return method


_NOT_KERNELS = {"describe", "record", "run", "zeros", "upload", "download", "pack", "pack_embedding", "shortlists"}
COMPARED = Kernels.__abstractmethods__ - _NOT_KERNELS
INT8_PRODUCTS = {"linear", "candidates", "selected_candidates", "sampled_candidates"}
for _name in COMPARED:
    setattr(Differential, _name, _compare(_name))
