"""A model's weights, joined and packed as the kernels want them."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from aan_plugin.engine.kernels.reference import Norm, TorchKernels
from aan_plugin.engine.spec import FIRST_POSITION, ModelSpec, StackSpec
from aan_plugin.errors import InputError


@dataclass
class Block:
    """A sublayer: its packed matrices by name, and the norm that runs after its residual sum.

    That is its own norm in a post-norm model, and the next sublayer's (or the final one) in a pre-norm model.
    """

    kind: str
    matrices: dict[str, Any]
    norm: Norm | None
    decay: Tensor | None = None


@dataclass
class Stack:
    spec: StackSpec
    embedding: Tensor
    learned_positions: Tensor | None
    embed_norm: Norm | None
    first_norm: Norm | None
    blocks: list[Block]

    def position_table(self, length: int) -> Tensor:
        """What is added to the embedding at each of the first ``length`` positions, in fp32."""
        if self.learned_positions is not None:
            return self.learned_positions
        table = torch.zeros(length, self.spec.dim)
        if self.spec.positions == "sinusoidal":
            half = self.spec.dim // 2
            rates = torch.exp(torch.arange(half, dtype=torch.float32) * -(math.log(10000) / max(half - 1, 1)))
            angles = torch.arange(FIRST_POSITION, FIRST_POSITION + length, dtype=torch.float32)[:, None] * rates
            table[:, :half], table[:, half : 2 * half] = angles.sin(), angles.cos()
        return table.to(self.embedding.device)


class Weights:
    """``tensors`` has fairseq's names. Each is fetched once, so the mapping may make them on demand."""

    def __init__(self, spec: ModelSpec, tensors: Mapping[str, Tensor], kernels: TorchKernels) -> None:
        self.spec = spec
        reader = _Reader(spec, tensors, kernels)
        self.encoder = reader.stack("encoder", spec.encoder)
        self.decoder = reader.stack("decoder", spec.decoder)
        self.output = kernels.pack(reader.tensor("decoder.output_projection.weight"), None)


class _Reader:
    def __init__(self, spec: ModelSpec, tensors: Mapping[str, Tensor], kernels: TorchKernels) -> None:
        self.spec, self.tensors, self.kernels, self.shapes = spec, tensors, kernels, spec.shapes()

    def tensor(self, name: str) -> Tensor:
        if name not in self.tensors:
            raise InputError(f"the weight {name} is missing")
        value = self.tensors[name].detach()
        if value.shape != self.shapes[name]:
            raise InputError(f"the weight {name} has the shape {tuple(value.shape)}, not {self.shapes[name]}")
        if not value.sum(dtype=torch.float32).isfinite():
            raise InputError(f"the weight {name} holds NaN or infinity; the training run has diverged")
        return value

    def wide(self, name: str) -> Tensor:
        return self.tensor(name).to(self.kernels.device, torch.float32).contiguous()

    def norm(self, name: str, present: bool = True) -> Norm | None:
        return Norm(self.wide(f"{name}.weight"), self.wide(f"{name}.bias")) if present else None

    def linear(self, prefix: str, *names: str, query_scale: float = 1.0) -> Any:
        """Pack one or more layers that share an input as one matrix."""
        weights, biases = [], []
        for name in names:
            weight = self.tensor(f"{prefix}.{name}.weight")
            has_bias = f"{prefix}.{name}.bias" in self.shapes
            bias = self.tensor(f"{prefix}.{name}.bias") if has_bias else weight.new_zeros(len(weight))
            weights.append(weight.float() * query_scale if name == "q_proj" else weight)
            biases.append(bias.float() * query_scale if name == "q_proj" else bias)
        return self.kernels.pack(torch.cat(weights) if len(names) > 1 else weights[0], torch.cat(biases))

    def stack(self, side: str, spec: StackSpec) -> Stack:
        blocks = [block for i in range(spec.layers) for block in self.layer(side, f"{side}.layers.{i}", spec)]
        first_norm = None
        if spec.pre_norm:
            first_norm, *later = [*(block.norm for block in blocks), self.norm(f"{side}.layer_norm", spec.final_norm)]
            for block, norm in zip(blocks, later, strict=True):
                block.norm = norm
        learned = self.wide(f"{side}.embed_positions.weight")[FIRST_POSITION:] if spec.positions == "learned" else None
        embedding = self.tensor(f"{side}.embed_tokens.weight").to(self.kernels.device, self.kernels.dtype).contiguous()
        embed_norm = self.norm(f"{side}.layernorm_embedding", spec.embed_norm)
        return Stack(spec, embedding, learned, embed_norm, first_norm, blocks)

    def layer(self, side: str, prefix: str, spec: StackSpec) -> list[Block]:
        scale = (spec.dim // spec.heads) ** -0.5
        own, norm = f"{prefix}.self_attn", self.norm(f"{prefix}.self_attn_layer_norm")
        if side == "encoder" or self.spec.mixer == "attention":
            qkv = self.linear(own, "q_proj", "k_proj", "v_proj", query_scale=scale)
            kind = "encoder" if side == "encoder" else "cache"
            blocks = [Block(kind, {"qkv": qkv, "out": self.linear(own, "out_proj")}, norm)]
        elif self.spec.mixer == "ssru":
            blocks = [Block("ssru", {"both": self.linear(own, "forget", "value")}, norm)]
        else:
            present = [name for name in ("fc1", "fc2", "gate") if f"{own}.{name}.weight" in self.shapes]
            decay = self.wide(f"{own}.decay") if self.spec.mixer == "decay" else None
            blocks = [Block("mean", {name: self.linear(own, name) for name in present}, norm, decay)]
        if side == "decoder":
            cross = f"{prefix}.encoder_attn"
            matrices = {
                "q": self.linear(cross, "q_proj", query_scale=scale),
                "kv": self.linear(cross, "k_proj", "v_proj"),
                "out": self.linear(cross, "out_proj"),
            }
            blocks.append(Block("source", matrices, self.norm(f"{cross}_layer_norm")))
        ffn = {name: self.linear(prefix, name) for name in ("fc1", "fc2")}
        return [*blocks, Block("ffn", ffn, self.norm(f"{prefix}.final_layer_norm"))]
