"""What the torch and Triton kernels share: torch's buffers and settings, and its products. No kernel is inherited."""

import contextlib
import os
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from aan_plugin.engine.buffers import BufferKind
from aan_plugin.engine.kernels.contract import Kernels, PackedSelector
from aan_plugin.engine.memory import aligned_zeros
from aan_plugin.engine.search_state import RowIndex, SearchState
from aan_plugin.engine.spec import EOS, PAD, UNK

DTYPES = {"fp32": torch.float32, "fp16": torch.float16, "bf16": torch.bfloat16, "int8": torch.float32}
ACTIVATE: dict[str, Callable[[Tensor], Tensor]] = {
    "linear": lambda x: x,
    "relu": torch.relu_,
    "relu_squared": lambda x: x.relu_().square_(),
    "gelu": lambda x: x.copy_(F.gelu(x)),
    "gelu_accurate": lambda x: x.copy_(F.gelu(x, approximate="tanh")),
    "tanh": torch.tanh_,
    "swish": lambda x: F.silu(x, inplace=True),
}

_IMPORTED_BY = os.getpid()


class TorchMatrix(NamedTuple):
    """A linear layer. In int8, ``scale`` has one factor per output, and ``input_factors`` are those of int8.py."""

    outputs: int
    weight: Tensor
    bias: Tensor | None = None
    scale: Tensor | None = None
    input_factors: Tensor | None = None


class TorchBuffers(Kernels[TorchMatrix]):
    """``dtype`` is that of activations, weights, and stored keys and values."""

    def __init__(self, device: torch.device, precision: str, threads: int | None = None) -> None:
        self.device, self.precision, self.threads = device, precision, threads or torch.get_num_threads()
        self.dtype = DTYPES[precision]
        self.batch_rows, self.encoder_tokens = (256, 1024) if device.type == "cpu" else (2048, 16384)
        self.has_lazy_buffers = device.type == "cpu"

    @contextlib.contextmanager
    def session(self) -> Iterator[None]:
        """Leaves torch's settings as it found them."""
        before = torch.get_num_threads()
        threads = self.threads if os.getpid() == _IMPORTED_BY else 1  # OpenMP's threads hang in a forked child
        with contextlib.ExitStack() as stack:
            # Capturing a CUDA graph in inference mode would break the program's own later captures.
            stack.enter_context(torch.inference_mode() if self.device.type == "cpu" else torch.no_grad())
            stack.enter_context(torch.autocast(self.device.type, enabled=False))
            if self.device.type == "cuda":
                stack.enter_context(torch.cuda.device(self.device))
                # The next session may be another thread's, on another stream.
                stack.callback(torch.cuda.current_stream().synchronize)
            if before != threads:
                stack.callback(torch.set_num_threads, before)
                torch.set_num_threads(threads)
            yield

    def run(self, work: Callable[[], None]) -> None:
        work()

    def free_memory(self) -> float:
        """What the driver has left, and what torch has taken from it but does not use."""
        if self.device.type != "cuda":
            return super().free_memory()
        unclaimed, _ = torch.cuda.mem_get_info(self.device)
        return unclaimed + torch.cuda.memory_reserved(self.device) - torch.cuda.memory_allocated(self.device)

    def is_out_of_memory(self, error: Exception) -> bool:
        words = ("out of memory", "can't allocate memory", "ALLOC_FAILED")
        return isinstance(error, MemoryError | torch.OutOfMemoryError) or any(word in str(error) for word in words)

    def zeros(self, kind: BufferKind, *shape: int) -> Tensor:
        dtype = {BufferKind.INT32: torch.int32, BufferKind.FP32: torch.float32}.get(kind, self.dtype)
        if kind is BufferKind.KEYS_AND_VALUES and self.device.type == "cpu":  # what is never written then costs nothing
            return torch.from_numpy(aligned_zeros(shape, f"int{8 * dtype.itemsize}")).view(dtype)
        return torch.zeros(shape, dtype=dtype, device=self.device)

    def upload(self, values: np.ndarray) -> Tensor:
        return torch.from_numpy(np.require(values, requirements=["C", "W"])).to(self.device)

    def download(self, buffer: Tensor) -> np.ndarray:
        return buffer.cpu().numpy()

    def float_matrix(self, weight: np.ndarray, bias: np.ndarray | None) -> TorchMatrix:
        on_device = None if bias is None else self.upload(bias).to(self.dtype)
        return TorchMatrix(len(weight), self.upload(weight).to(self.dtype), on_device)


def float_product(out: Tensor, x: Tensor, matrix: TorchMatrix) -> None:
    if matrix.bias is None:
        torch.mm(x, matrix.weight.T, out=out)
    else:
        torch.addmm(matrix.bias, x, matrix.weight.T, out=out)


def selected_columns(preview: Tensor, selector: PackedSelector, search: SearchState, rows: RowIndex) -> Tensor:
    """Rows x (most + 3): the pieces to score exactly, filled up with EOS. It changes ``preview``."""
    preview[:, PAD : UNK + 1] = -torch.inf
    values, columns = preview.topk(selector.most)
    is_picked = (values >= values[:, :1] - selector.margin) & (values > -torch.inf)
    prefix = search.prefixes[rows.slot, rows.position][:, None].long()
    forced = torch.where((prefix < 0) | (prefix == PAD), EOS, prefix)
    always = torch.full_like(forced, EOS), torch.full_like(forced, UNK), forced
    return torch.cat([torch.where(is_picked, columns, EOS), *always], 1)


def pick_log_softmax(logits: Tensor, tokens: Tensor) -> Tensor:
    return logits.log_softmax(1, dtype=torch.float32).gather(1, tokens[:, None].long())[:, 0]
