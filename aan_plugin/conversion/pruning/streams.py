"""Takes batches through a model one sublayer at a time, so that each can be measured or refitted before the next."""

from collections.abc import Iterator, Sequence
from typing import cast

import torch
from torch import Tensor

from aan_plugin.engine.spec import PAD
from aan_plugin.models.pretrained import FolderModel
from aan_plugin.models.pretrained_layers import Encoded, FolderLayer, FolderStack, Sublayer, future_mask, padding_mask
from aan_plugin.plugin.training.criterions import Sample

Place = tuple[str, int, str]
"""A sublayer's side, layer and part."""

_BAND = 256  # rows of a symmetric matrix that are summed at once
_ORDINARY_SHARE = 0.98  # of the inputs; the others count as if they varied no more than these
_ROUNDING = 1e-4  # of an input's mean square; it covers the error of sums in fp32


class Stream:
    """One batch's residual stream ``x`` (T x B x C) in one model. ``is_real`` (T x B) is false at padding."""

    def __init__(self, model: FolderModel, batch: Sample) -> None:
        self._model, self._batch = model, batch
        tokens, lengths = batch["net_input"]["src_tokens"], batch["net_input"]["src_lengths"]
        self._source: Encoded | None = None
        self._mask = padding_mask(tokens, lengths)
        self._stack: FolderStack = model.encoder
        self.x, self.is_real = model.encoder.embed(tokens), self._mask[:, 0, 0].t() == 0

    def start_decoder(self) -> None:
        self._source = {"states": self._stack.layer_norm(self.x), "mask": self._mask}
        tokens = self._batch["net_input"]["prev_output_tokens"]
        self._stack, self._mask = self._model.decoder, future_mask(tokens)
        # A forced piece's target is PAD too, but later positions read it.
        is_learnt = self._batch["target"].t() != PAD
        self.x, self.is_real = self._stack.embed(tokens), is_learnt.flip(0).cummax(0).values.flip(0)

    def sublayer(self, layer: int, part: str) -> Sublayer:
        mask = self._stack.self_mask(layer, self._mask, len(self.x))
        return cast(FolderLayer, self._stack.layers[layer]).sublayers(mask, self._source)[part]

    def features(self) -> Tensor:
        """After the last sublayer, what the output layer reads where there is a piece to predict."""
        return self._stack.layer_norm(self.x)[self._batch["target"].t() != PAD]

    def token_weights(self) -> Tensor:
        """For each real position. Norms divide by the stream's size, so an error counts less where that is large."""
        return 1 / self.x[self.is_real].detach().square().mean(1).clamp(min=1e-12)


def walk(model: FolderModel, streams: Sequence[Stream]) -> Iterator[Place]:
    """Each sublayer, in order. The caller moves the streams through it."""
    for side in ("encoder", "decoder"):
        if side == "decoder":
            for stream in streams:
                stream.start_decoder()
        parts = ("self_attn", "ffn") if side == "encoder" else ("self_attn", "encoder_attn", "ffn")
        for layer in range(getattr(model.spec, side).layers):
            yield from ((side, layer, part) for part in parts)


def output_matrix_name(side: str, layer: int, part: str) -> str:
    return f"{side}.layers.{layer}." + ("fc2" if part == "ffn" else f"{part}.out_proj")


class Moments:
    """Weighted sums from which a least-squares fit of targets on inputs follows."""

    def __init__(self, width: int) -> None:
        self._weight = self._inputs = self._targets = self._products = torch.zeros((), dtype=torch.double)
        self._squares = torch.zeros(width, width, dtype=torch.double)  # only the upper triangle is whole

    def add(self, weights: Tensor, inputs: Tensor, targets: Tensor | None = None) -> None:
        weighted = inputs * weights[:, None]
        self._weight = self._weight + weights.sum()
        self._inputs = self._inputs + weighted.sum(0).double()
        for start in range(0, len(self._squares), _BAND):
            band = slice(start, start + _BAND)
            self._squares[band, start:] += weighted[:, band].T @ inputs[:, start:]
        if targets is not None:
            self._targets = self._targets + (weights @ targets).double()
            self._products = self._products + (weighted.T @ targets).double()

    def means(self) -> tuple[Tensor, Tensor]:
        return self._inputs / self._weight, self._targets / self._weight

    def covariance(self, damping: float) -> Tensor:
        """The inputs', with that share of their usual variance added to each, since some seldom or never vary.

        A few inputs may vary far more than the rest, and would drown them in a plain mean.
        """
        mean, _ = self.means()
        covariance = (self._squares.triu() + self._squares.triu(1).T) / self._weight - torch.outer(mean, mean)
        variances = covariance.diagonal()
        usual = variances.clamp(max=variances.quantile(_ORDINARY_SHARE)).mean().clamp(min=1e-20)
        return covariance + torch.diag(damping * usual + _ROUNDING * self._squares.diagonal() / self._weight)

    def cross_covariance(self) -> Tensor:
        return self._products / self._weight - torch.outer(*self.means())
