"""The Python side of the structures that several kernels take: matrices, the search and its rows."""

from typing import NamedTuple

from numpy import ndarray

from aan_plugin.engine.kernels.native.layout import Arguments
from aan_plugin.engine.search_state import RowIndex, SearchState


class ByInputs(NamedTuple):
    """A second copy of a matrix, for rows that are mostly zeros: ``SparseMatrix`` in sparse.h."""

    levels: ndarray
    input_scales: ndarray
    output_scales: ndarray
    bias: ndarray


class Packed(NamedTuple):
    data: ndarray
    outputs: int
    inputs: int
    int8: bool
    input_factors: ndarray | None
    by_inputs: ByInputs | None = None
    int4_twin: "Packed | None" = None
    is_int4: bool = False

    @property
    def fields(self) -> Arguments:
        return {
            "data": self.data,
            "outputs": self.outputs,
            "inputs": self.inputs,
            "int8": self.int8,
            "int4": self.is_int4,
        }


class Int8Memory(ndarray):
    """Keys and values in int8. ``grid`` is the table of ``Grid`` in memory.h."""

    grid: ndarray


def storage_of(keys_and_values: ndarray) -> str:
    return {"int8": "int8", "uint16": "bf16", "float32": "fp32"}[keys_and_values.dtype.name]


def grid_fields(keys_and_values: ndarray) -> Arguments:
    return {"table": keys_and_values.grid if isinstance(keys_and_values, Int8Memory) else None}


def bias_fields(bias: ndarray | None) -> Arguments:
    return {"table": bias, "reach": 0 if bias is None else bias.shape[1] // 2}


def candidate_fields(
    scores: ndarray, tokens: ndarray, search: SearchState, rows: RowIndex, segments: ndarray
) -> Arguments:
    layout = {"segments": segments, "width": len(segments), "row_index": rows._asdict()}
    return {"scores": scores, "tokens": tokens, "search": search_fields(search), **layout}


def search_fields(search: SearchState) -> Arguments:
    options = search.options
    return {
        "status": search.status,
        "tokens": search.tokens,
        "parents": search.parents,
        "scores": search.scores,
        "lineage": search.lineage,
        "kept_at": search.kept_at,
        "kept_scores": search.kept_scores,
        "penalties": search.penalties,
        "prefixes": search.prefixes,
        "active": search.active,
        "source": search.shape.source,
        "positions": search.shape.positions,
        "beam": search.beam,
        "window": options.window,
        "min_len": options.min_len,
        "no_repeat_ngram_size": options.no_repeat_ngram_size,
        "paper_rule": options.rule == "paper",
        "free_prefix": options.free_prefix,
        "scored": options.scored,
        "recombine": options.recombine,
        "unkpen": options.unkpen,
        "threshold": options.threshold,
        "temperature": options.temperature,
    }
