"""Writes a model folder's encoder and decoder step as ONNX graphs. Activations are sentences x rows x channels.

The encoder takes ``x`` and ``mask``, and gives each decoder layer's keys and values of the source. The decoder takes
``x``, ``mask``, ``source_mask``, ``wanted``, those keys and values, and its own. It gives each row's ``wanted`` best
log-probabilities and pieces, and then its own keys and values with the new rows'. A mask is added to the scores.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from aan_plugin.engine.spec import ModelSpec, StackSpec

ENCODER, DECODER = "encoder.onnx", "decoder.onnx"
# How a product is made. All but the first have int8 weights, with a step for each output.
FLOAT = "fp32"
BY_ROWS = "a step for each row"  # of the activations
BY_TENSORS = "a step for each tensor"  # as ONNX Runtime's quantize_dynamic has it
WEIGHTS_ONLY = "compressed weights"  # the runtime may round the activations as it likes

_OPSET, _IR_VERSION = 20, 9


def write_graphs(spec: ModelSpec, weights: Mapping[str, np.ndarray], products: str, folder: Path) -> None:
    folder.mkdir(parents=True)
    _Graph(spec, weights, products, "encoder").encoder().save(folder / ENCODER)
    _Graph(spec, weights, products, "decoder").decoder().save(folder / DECODER)


class _Graph:
    """Its methods add nodes, and return the names of their results."""

    def __init__(self, spec: ModelSpec, weights: Mapping[str, np.ndarray], products: str, side: str) -> None:
        self._spec, self._weights, self._products, self._side = spec, weights, products, side
        self._stack: StackSpec = getattr(spec, side)
        self._nodes: list[Any] = []
        self._constants: list[Any] = []
        self._inputs: list[Any] = []
        self._outputs: list[Any] = []

    def encoder(self) -> "_Graph":
        x, mask = self._embedded(), self._input("mask", None, None, None, None)
        for layer in self._layers():
            y = self._before(x, f"{layer}.self_attn_layer_norm")
            keys, values = self._keys_and_values(y, f"{layer}.self_attn", self._stack)
            x = self._after(
                x, self._attend(y, keys, values, mask, f"{layer}.self_attn"), f"{layer}.self_attn_layer_norm"
            )
            x = self._feed_forward(x, layer)
        x = self._last(x)
        for number in range(self._spec.decoder.layers):
            self._output(*self._keys_and_values(x, f"decoder.layers.{number}.encoder_attn", self._spec.decoder))
        return self

    def decoder(self) -> "_Graph":
        x, stack = self._embedded(), self._stack
        mask, source_mask = self._input("mask", None, None, None, None), self._input("source_mask", None, 1, 1, None)
        wanted = self._input("wanted", 1, kind=TensorProto.INT64)
        source, past = (
            [self._input(f"{name}{i}", None, stack.heads, None, stack.head_size) for i in range(2 * stack.layers)]
            for name in ("source", "past")
        )
        present = []
        for number, layer in enumerate(self._layers()):
            pair = slice(2 * number, 2 * number + 2)
            y = self._before(x, f"{layer}.self_attn_layer_norm")
            new = self._keys_and_values(y, f"{layer}.self_attn", stack)
            keys, values = (self._op("Concat", *both, axis=2) for both in zip(past[pair], new, strict=True))
            present += [keys, values]
            x = self._after(
                x, self._attend(y, keys, values, mask, f"{layer}.self_attn"), f"{layer}.self_attn_layer_norm"
            )
            y, (keys, values) = self._before(x, f"{layer}.encoder_attn_layer_norm"), source[pair]
            read = self._attend(y, keys, values, source_mask, f"{layer}.encoder_attn")
            x = self._feed_forward(self._after(x, read, f"{layer}.encoder_attn_layer_norm"), layer)

        logits = self._product(self._last(x), *self._layer("decoder.output_projection"))
        scores, pieces = self._ops("TopK", 2, self._op("LogSoftmax", logits), wanted)
        self._output(scores)
        self._output(pieces, kind=TensorProto.INT64)
        self._output(*present)
        return self

    def save(self, path: Path) -> None:
        graph = helper.make_graph(self._nodes, self._side, self._inputs, self._outputs, self._constants)
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", _OPSET)], ir_version=_IR_VERSION)
        onnx.save(model, path, save_as_external_data=True, location=f"{path.name}.data")

    # Sublayers

    def _layers(self) -> list[str]:
        return [f"{self._side}.layers.{number}" for number in range(self._stack.layers)]

    def _embedded(self) -> str:
        x = self._input("x", None, None, self._stack.dim)
        return self._norm(x, f"{self._side}.layernorm_embedding") if self._stack.embed_norm else x

    def _last(self, x: str) -> str:
        return self._norm(x, f"{self._side}.layer_norm") if self._stack.final_norm else x

    def _before(self, x: str, norm: str) -> str:
        return self._norm(x, norm) if self._stack.pre_norm else x

    def _after(self, x: str, output: str, norm: str) -> str:
        x = self._op("Add", x, output)
        return x if self._stack.pre_norm else self._norm(x, norm)

    def _norm(self, x: str, name: str) -> str:
        (weight, bias), epsilon = self._layer(name), self._spec.norm_epsilon
        if not self._spec.rms_norm:
            return self._op("LayerNormalization", x, weight, bias, epsilon=epsilon)
        squares = self._op("ReduceMean", self._op("Pow", x, np.float32(2)), np.array([-1]))
        normed = self._op("Div", x, self._op("Sqrt", self._op("Add", squares, np.float32(epsilon))))
        return self._plus(self._op("Mul", normed, weight), bias)

    def _keys_and_values(self, y: str, prefix: str, stack: StackSpec) -> list[str]:
        return [
            self._by_heads(self._product(y, *self._layer(f"{prefix}.{name}")), stack) for name in ("k_proj", "v_proj")
        ]

    def _by_heads(self, x: str, stack: StackSpec) -> str:
        split = self._op("Reshape", x, np.array([0, 0, stack.heads, stack.head_size]))
        return self._op("Transpose", split, perm=[0, 2, 1, 3])

    def _attend(self, y: str, keys: str, values: str, mask: str, prefix: str) -> str:
        (weight, bias), scale = self._layer(f"{prefix}.q_proj"), np.float32(self._stack.head_size**-0.5)
        queries = self._by_heads(self._product(y, weight * scale, bias * scale), self._stack)
        scores = self._op("Add", self._op("MatMul", queries, self._op("Transpose", keys, perm=[0, 1, 3, 2])), mask)
        mixed = self._op("Transpose", self._op("MatMul", self._op("Softmax", scores), values), perm=[0, 2, 1, 3])
        joined = self._op("Reshape", mixed, np.array([0, 0, self._stack.heads_dim]))
        return self._product(joined, *self._layer(f"{prefix}.out_proj"))

    def _feed_forward(self, x: str, layer: str) -> str:
        y, (weight, bias) = self._before(x, f"{layer}.final_layer_norm"), self._layer(f"{layer}.fc1")
        inner = self._stack.ffn_dim
        hidden = self._activated(self._product(y, weight[:inner], bias[:inner]))
        if self._spec.gated_ffn:
            hidden = self._op("Mul", hidden, self._product(y, weight[inner:], bias[inner:]))
        return self._after(x, self._product(hidden, *self._layer(f"{layer}.fc2")), f"{layer}.final_layer_norm")

    def _activated(self, x: str) -> str:
        match self._spec.activation:
            case "relu":
                return self._op("Relu", x)
            case "gelu":
                return self._op("Gelu", x)
            case "gelu_accurate":
                return self._op("Gelu", x, approximate="tanh")
            case "swish":
                return self._op("Mul", x, self._op("Sigmoid", x))
        raise NotImplementedError(f"the activation {self._spec.activation}")

    # Products

    def _layer(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        weight = self._weights[f"{name}.weight"].astype(np.float32, copy=False)
        bias = self._weights[f"{name}.bias"] if f"{name}.bias" in self._weights else np.zeros(len(weight))
        return weight, bias.astype(np.float32)

    def _plus(self, x: str, bias: np.ndarray) -> str:
        return self._op("Add", x, bias) if bias.any() else x

    def _product(self, x: str, weight: np.ndarray, bias: np.ndarray) -> str:
        if self._products == FLOAT:
            return self._plus(self._op("MatMul", x, weight.T), bias)
        steps = np.maximum(np.abs(weight).max(1), np.float32(1e-20)) / 127
        levels = np.rint(weight.T / steps).astype(np.int8)
        if self._products == BY_TENSORS:
            rounded, step, zero = self._ops("DynamicQuantizeLinear", 3, x)
            sums = self._op("MatMulInteger", rounded, levels, zero, np.zeros(len(steps), np.int8))
            floats = self._op("Cast", sums, to=TensorProto.FLOAT)
            return self._plus(self._op("Mul", floats, self._op("Mul", step, steps)), bias)
        matrix = self._op("DequantizeLinear", levels, steps, np.zeros(len(steps), np.int8), axis=1)
        if self._products == WEIGHTS_ONLY:
            return self._plus(self._op("MatMul", x, matrix), bias)
        sizes = self._op("Max", self._op("ReduceMax", self._op("Abs", x), np.array([-1])), np.float32(1e-20))
        grid = np.float32(1 / 127), np.uint8(128)
        rounded = self._op("DequantizeLinear", self._op("QuantizeLinear", self._op("Div", x, sizes), *grid), *grid)
        return self._plus(self._op("Mul", self._op("MatMul", rounded, matrix), sizes), bias)

    # Nodes

    def _input(self, name: str, *shape: int | None, kind: int = TensorProto.FLOAT) -> str:
        self._inputs.append(helper.make_tensor_value_info(name, kind, shape))
        return name

    def _output(self, *names: str, kind: int = TensorProto.FLOAT) -> None:
        self._outputs += [helper.make_tensor_value_info(name, kind, None) for name in names]

    def _op(self, kind: str, *operands: Any, **attributes: Any) -> str:
        return self._ops(kind, 1, *operands, **attributes)[0]

    def _ops(self, kind: str, results: int, *operands: Any, **attributes: Any) -> list[str]:
        """An operand is a name, or a numpy constant."""
        inputs = [operand if isinstance(operand, str) else self._constant(operand) for operand in operands]
        names = [f"{kind}{len(self._nodes)}.{number}" for number in range(results)]
        self._nodes.append(helper.make_node(kind, inputs, names, **attributes))
        return names

    def _constant(self, value: Any) -> str:
        self._constants.append(numpy_helper.from_array(np.asarray(value), f"constant{len(self._constants)}"))
        return self._constants[-1].name
