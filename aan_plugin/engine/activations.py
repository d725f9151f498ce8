"""The activations of one pass through the encoder or the decoder."""

from dataclasses import dataclass, replace

from aan_plugin.engine.buffers import Array, BufferKind
from aan_plugin.engine.kernels.contract import Kernels, Norm, PackedMatrix
from aan_plugin.engine.spec import ModelSpec, StackSpec


def inner_width(spec: ModelSpec, stack: StackSpec) -> int:
    """That of the widest product inside a sublayer."""
    attention = max(3 * stack.heads_dim, 2 * spec.decoder.heads_dim)
    return max(spec.fc1_outputs(stack.ffn_dim), spec.mixer_ffn_dim, 2 * stack.dim, attention)


@dataclass(frozen=True)
class Activations:
    """Buffers for some rows. All sublayers share the three scratch ones, which therefore stay in the cache.

    Attributes:
        x: the residual stream, rows x d, in fp32.
        pair: rows x 2d. Its left half is ``y``, and a mixer may put the rest of its gate's input beside that.
        is_int4: whether its products take the kernels' int4 weights.
    """

    kernels: Kernels
    stack: StackSpec
    x: Array
    pair: Array
    _inner: Array
    _context: Array
    _result: Array
    is_int4: bool

    @classmethod
    def allocate(
        cls, kernels: Kernels, spec: ModelSpec, stack: StackSpec, rows: int, is_int4: bool = False
    ) -> "Activations":
        dim, widest = stack.dim, inner_width(spec, stack)
        x, pair = kernels.zeros(BufferKind.FP32, rows, dim), kernels.zeros(BufferKind.ACTIVATIONS, rows, 2 * dim)
        inner, context, result = (
            kernels.zeros(BufferKind.ACTIVATIONS, rows * width) for width in (widest, stack.heads_dim, 2 * dim)
        )
        return cls(kernels, stack, x, pair, inner, context, result, is_int4)

    def first(self, rows: int) -> "Activations":
        """The same memory, for a pass over fewer rows."""
        return replace(self, x=self.x[:rows], pair=self.pair[:rows])

    @property
    def y(self) -> Array:
        """What the next sublayer reads: the stream, normalised."""
        return self.pair[:, : self.stack.dim]

    def context(self, width: int | None = None) -> Array:
        """Room for what attention gathers. By default it is as wide as all the stack's heads."""
        return self._rows_of(self._context, width or self.stack.heads_dim)

    def result(self, width: int) -> Array:
        """Room for a sublayer's output, up to 2d wide."""
        return self._rows_of(self._result, width)

    def project_inner(self, x: Array, matrix: PackedMatrix, activation: str = "linear") -> Array:
        out = self.inner(matrix.outputs)
        self.kernels.linear(out, x, self._chosen(matrix), activation)
        return out

    def project_result(self, x: Array, matrix: PackedMatrix) -> Array:
        """A sublayer's last product."""
        out = self.result(matrix.outputs)
        self.kernels.linear(out, x, self._chosen(matrix), "linear")
        return out

    def add(self, output: Array | None, norm: Norm | None, gated: bool = False) -> None:
        """Add a sublayer's output to the stream, and make ``y``. With ``gated``, it holds ``pair``'s gates."""
        self.kernels.add_norm(self.y, self.x, output, self.pair if gated else None, norm, not self.stack.pre_norm)

    def inner(self, width: int) -> Array:
        """Room for a product inside a sublayer. The next one overwrites it."""
        return self._rows_of(self._inner, width)

    def _chosen(self, matrix: PackedMatrix) -> PackedMatrix:
        return self.kernels.as_int4(matrix) if self.is_int4 else matrix

    def _rows_of(self, scratch: Array, width: int) -> Array:
        rows = len(self.x)
        if rows * width > len(scratch):
            raise ValueError(f"a step asked for scratch room {width} wide, which is more than there is")
        return scratch[: rows * width].reshape(rows, width)
