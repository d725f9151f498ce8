"""How much room a batch gets, and how many bytes that takes. It is arithmetic alone, and touches no device."""

from aan_plugin.engine.activations import inner_width
from aan_plugin.engine.search import SearchOptions
from aan_plugin.engine.search_state import Shape
from aan_plugin.engine.spec import ModelSpec, StackSpec
from aan_plugin.mixers import mixer_kind

MOST_STEPS = 16  # in one call to the kernels; a sentence needs room for them all before the host sees it again
_SMALLEST_ROOM = 64  # room grows by doubling from here, so that few workspaces serve all lengths
_USABLE_SHARE = 0.8  # of the free memory; the rest is for cuBLAS, the graphs and the allocator's gaps


def room(length: int) -> int:
    return max(_SMALLEST_ROOM, 1 << (length - 1).bit_length())


def likely_positions(source: int, forced: int, max_len: int) -> int:
    """Room for the ``forced`` tokens and half as many again as the source has, or for the limit if that is less."""
    return room(min(max_len + 1, forced + source * 3 // 2 + MOST_STEPS + 1))


def has_cache(spec: ModelSpec) -> bool:
    """Whether the decoder keeps a key and a value for every position."""
    return mixer_kind(spec.mixer).engine_class().looks_back


def workspace_bytes(spec: ModelSpec, shape: Shape, options: SearchOptions, itemsize: int, encoder_tokens: int) -> int:
    """What a search's workspace allocates, but for a few numbers a row. ``itemsize`` is an activation's."""
    decoder, slots = spec.decoder, shape.slots + 1  # with the idle one
    hypotheses = slots * options.beam
    cells = hypotheses * shape.positions
    key_and_value = 2 * decoder.heads_dim * itemsize
    if has_cache(spec):
        layer_state = cells * key_and_value
    else:  # two halves of state, and a table of rates
        layer_state = 4 * (2 * hypotheses + shape.positions) * max(decoder.dim, decoder.heads_dim)
    layer_source = slots * shape.source * key_and_value

    has_lineage = has_cache(spec) or options.no_repeat_ngram_size
    history = 4 * (cells * (5 if has_lineage else 3) + slots * (2 * shape.positions + shape.shortlist))
    encoder_rows = max(shape.source, min(encoder_tokens, shape.slots * shape.source))
    encoding = encoder_rows * _row_bytes(spec, spec.encoder, itemsize)
    decoding = shape.slots * options.beam * _row_bytes(spec, decoder, itemsize)
    position_tables = 4 * (shape.source * spec.encoder.dim + shape.positions * decoder.dim)
    return decoder.layers * (layer_state + layer_source) + history + encoding + decoding + position_tables


def fitted(
    spec: ModelSpec, shape: Shape, options: SearchOptions, itemsize: int, encoder_tokens: int, free_bytes: float
) -> Shape:
    """Halves the slots until the workspace and a step's logits fit, or one slot is left."""
    logit_bytes = 2 * itemsize + 4  # in a graph's pool, in the run before its capture, and once in fp32
    while shape.slots > 1:
        logits = shape.slots * options.beam * spec.decoder.vocabulary * logit_bytes
        if workspace_bytes(spec, shape, options, itemsize, encoder_tokens) + logits <= _USABLE_SHARE * free_bytes:
            break
        shape = shape._replace(slots=shape.slots // 2)
    return shape


def _row_bytes(spec: ModelSpec, stack: StackSpec, itemsize: int) -> int:
    """One row of an ``Activations``."""
    return 4 * stack.dim + itemsize * (4 * stack.dim + stack.heads_dim + inner_width(spec, stack))
