"""``--aan-int8``: a model folder's linear layers, forwards and backwards, in the engine's int8 kernels.

Weights and their gradients stay fp32. The rounding is that of the shipped model, so a student learns to bear it.
"""

from typing import Any

import torch
from torch import Tensor, nn

from aan_plugin.engine.kernels.native import NativeKernels, loader
from aan_plugin.engine.kernels.native.structures import Packed
from aan_plugin.models.pretrained import FolderModel
from aan_plugin.workers import default_threads


def use_int8(model: FolderModel) -> bool:
    """Switch the layers of both stacks. Returns False, and changes nothing, if the native core cannot run here."""
    core = loader.installed()
    if core is None or not core.instruction_sets:
        return False
    kernels = NativeKernels("int8", default_threads(), core)
    has_relu = model.spec.activation in ("relu", "relu_squared") and not model.spec.gated_ffn
    for layer in (*model.encoder.layers, *model.decoder.layers):
        for module in layer.modules():
            if type(module) is nn.Linear:
                vars(module)["product"] = _Product(kernels, follows_relu=has_relu and module is layer.fc2)
                module.__class__ = Int8Linear
    return True


class Int8Linear(nn.Linear):
    product: "_Product"

    def forward(self, x: Tensor) -> Tensor:
        if not x.is_cpu or x.dtype != torch.float32:
            return super().forward(x)
        return _Linear.apply(x.flatten(0, -2), self.weight, self.bias, self.product).unflatten(0, x.shape[:-1])


class _Product:
    """A layer's packed matrix and its packed transpose, each kept for as long as the layer cannot have changed."""

    def __init__(self, kernels: NativeKernels, follows_relu: bool) -> None:
        self._kernels, self._follows_relu = kernels, follows_relu
        self._versions: list[tuple[int, int]] = []
        self._matrix: Packed | None = None
        self._transpose: Packed | None = None

    def forward(self, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        tensors = [weight] if bias is None else [weight, bias]
        versions = [(tensor.data_ptr(), tensor._version) for tensor in tensors]
        learns = any(tensor.requires_grad for tensor in tensors)  # an optimiser may write without a new version
        if learns or versions != self._versions or self._matrix is None:
            arrays = weight.detach().numpy(), None if bias is None else bias.detach().numpy()
            if self._follows_relu and not learns and arrays[1] is not None:
                self._matrix = self._kernels.pack_after_relu(arrays[0], arrays[1])
            else:
                self._matrix = self._kernels.pack(*arrays)
            self._versions, self._transpose = [] if learns else versions, None
        return self._multiply(x, self._matrix)

    def backward(self, grad: Tensor, weight: Tensor) -> Tensor:
        if self._transpose is None:
            self._transpose = self._kernels.pack(weight.detach().T.contiguous().numpy(), None)
        return self._multiply(grad, self._transpose)

    def _multiply(self, x: Tensor, matrix: Packed) -> Tensor:
        out = x.new_empty(len(x), matrix.outputs)
        self._kernels.run(lambda: self._kernels.linear(out.numpy(), x.detach().contiguous().numpy(), matrix, "linear"))
        return out


class _Linear(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None, product: _Product) -> Tensor:
        ctx.product = product
        ctx.save_for_backward(x if weight.requires_grad else None, weight)
        return product.forward(x, weight, bias)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        (x, weight), (for_x, for_weight, for_bias, _) = ctx.saved_tensors, ctx.needs_input_grad
        return (
            ctx.product.backward(grad, weight) if for_x else None,
            grad.T @ x if for_weight else None,
            grad.sum(0) if for_bias else None,
            None,
        )
