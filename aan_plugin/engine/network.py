"""The encoder and the decoder step, written once for all kernels.

Every buffer is made beforehand and nothing here depends on a buffer's values, so a pass can be recorded and replayed.
"""

from aan_plugin.engine.activations import Activations
from aan_plugin.engine.buffers import Array, BufferKind
from aan_plugin.engine.kernels.contract import Kernels
from aan_plugin.engine.search_state import RowIndex, SearchState, Shape
from aan_plugin.engine.selector import widened
from aan_plugin.engine.weights import Stack, Weights


class Encoder:
    """Encodes sentences laid end to end, and stores each decoder layer's keys and values in the sentences' slots.

    Attributes:
        capacity: the most tokens in one pass.
        inputs: 3 x tokens. Each token's id, its position, and its row in ``memory``.
        segments: sentences x 4. Each sentence's first row and length, twice: as queries and as keys.
        memory: for each decoder layer, (slot x source position) x twice the width of its heads, or None if it has none.
    """

    def __init__(self, kernels: Kernels, weights: Weights, shape: Shape, is_rounded: bool) -> None:
        spec = weights.spec
        self.capacity = kernels.bucket(max(shape.source, min(kernels.encoder_tokens, shape.slots * shape.source)))
        self.inputs = kernels.zeros(BufferKind.INT32, 3, self.capacity)
        self.segments = kernels.zeros(BufferKind.INT32, kernels.bucket(shape.slots), 4)
        rows = (shape.slots + 1) * shape.source
        readers = (layer.cross_attention for layer in weights.decoder_layers)
        self.memory: list[Array] = [each.new_memory(kernels, rows, is_rounded) if each else None for each in readers]
        self._weights, self._longest = weights, shape.source
        self._buffers = Activations.allocate(kernels, spec, spec.encoder, self.capacity)
        self._offsets = weights.encoder.position_table(kernels, shape.source)

    def encode(self, tokens: int, sentences: int) -> None:
        weights, buffers = self._weights, self._buffers.first(tokens)
        ids, positions, destinations = self.inputs[:, :tokens]
        segments, longest = self.segments[:sentences], min(tokens, self._longest)

        buffers.kernels.use_rows_of(segments)
        _embed(buffers, weights.encoder, self._offsets, ids, positions)
        for layer, (after_attention, after_ffn) in zip(weights.encoder_layers, weights.encoder.norms, strict=True):
            buffers.add(layer.attention(buffers, segments, longest) if layer.attention else None, after_attention)
            buffers.add(layer.ffn(buffers) if layer.ffn else None, after_ffn)
        for reader, memory in zip(weights.decoder_layers, self.memory, strict=True):
            if reader.cross_attention:
                reader.cross_attention.remember(buffers, memory, destinations)


class Decoder:
    """One position of every hypothesis in the search's active slots."""

    def __init__(self, kernels: Kernels, weights: Weights, search: SearchState, memory: list[Array]) -> None:
        shape, rows = search.shape, search.shape.slots * search.beam
        self.states = [layer.mixer.new_state(kernels, search) for layer in weights.decoder_layers]
        self.shortlists = None
        if shape.shortlist:
            self.shortlists = kernels.shortlists(weights.output, shape.slots + 1, shape.shortlist)
        may_select = search.options.selects and not shape.shortlist and not search.options.no_repeat_ngram_size
        self._selector = widened(weights.selector, search.options) if may_select and weights.selector else None
        self._kernels, self._weights, self._search, self._memory = kernels, weights, search, memory
        self._buffers = Activations.allocate(kernels, weights.spec, weights.spec.decoder, rows, search.options.rounded)
        self._offsets = weights.decoder.position_table(kernels, shape.positions)
        self._row_index = kernels.zeros(BufferKind.INT32, len(RowIndex._fields), rows)
        self._segments = kernels.zeros(BufferKind.INT32, shape.slots, 4)
        self._candidate_scores = kernels.zeros(BufferKind.FP32, rows, search.options.window + 2)
        self._candidate_tokens = kernels.zeros(BufferKind.INT32, rows, search.options.window + 2)

    def extend(self, width: int, room: int) -> None:
        """Extend the hypotheses of the first ``width`` active slots by one token, as far as ``room`` rows go."""
        self.propose(width, room)
        self._kernels.advance(self._search, *self.candidates(room), self._segments[:width])

    def propose(self, width: int, room: int) -> None:
        """Find the same rows' candidates, and leave the search where it is."""
        kernels, search = self._kernels, self._search
        y, rows, segments = self._features(width, room)
        scores, tokens = self.candidates(room)
        output, selector = self._weights.output, self._selector
        if search.options.sampling:
            kernels.sampled_candidates(scores, tokens, y, output, self.shortlists, search, rows, segments)
        elif selector is None:
            kernels.candidates(scores, tokens, y, output, self.shortlists, search, rows, segments)
        else:
            low = self._buffers.first(room).inner(selector.down.outputs)
            kernels.linear(low, y, selector.down, "linear")
            kernels.selected_candidates(scores, tokens, y, output, low, selector, search, rows, segments)

    def candidates(self, rows: int) -> tuple[Array, Array]:
        """The last step's log-probabilities and tokens: for each row a window of ordinary ones, EOS and UNK."""
        return self._candidate_scores[:rows], self._candidate_tokens[:rows]

    def predict(self, logits: Array, width: int, room: int) -> None:
        """Write the next token's logits for the same rows, and leave the search where it is."""
        y, _, _ = self._features(width, room)
        self._kernels.linear(logits[:room], y, self._weights.output, "linear")

    def final_states(self, rows: int) -> Array:
        """What the output layer read in the last step."""
        return self._buffers.first(rows).y

    def _features(self, width: int, room: int) -> tuple[Array, RowIndex, Array]:
        weights, beam = self._weights, self._search.beam
        buffers = self._buffers.first(room)
        rows, segments = RowIndex(*self._row_index[:, :room]), self._segments[:width]
        self._kernels.locate(rows, segments, self._search)

        _embed(buffers, weights.decoder, self._offsets, rows.token, rows.position)
        layers = zip(weights.decoder_layers, weights.decoder.norms, self.states, self._memory, strict=True)
        for layer, (after_mixer, after_source, after_ffn), state, memory in layers:
            buffers.add(layer.mixer.step(buffers, state, rows), after_mixer, layer.mixer.gated)
            read = layer.cross_attention(buffers, memory, segments, beam) if layer.cross_attention else None
            buffers.add(read, after_source)
            buffers.add(layer.ffn(buffers) if layer.ffn else None, after_ffn)
        return buffers.y, rows, segments


def _embed(buffers: Activations, stack: Stack, position_embeddings: Array, tokens: Array, positions: Array) -> None:
    kernels = buffers.kernels
    kernels.embed(buffers.x, stack.embedding, stack.spec.embed_scale, position_embeddings, tokens, positions)
    if stack.embed_norm:
        kernels.add_norm(buffers.y, buffers.x, None, None, stack.embed_norm, True)
    kernels.add_norm(buffers.y, buffers.x, None, None, stack.first_norm, False)
