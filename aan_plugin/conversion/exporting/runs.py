"""Tells which training run a checkpoint is from, so that a newer one may replace the model folder of an older."""

from aan_plugin.formats.checkpoints import Checkpoint, settings
from aan_plugin.formats.replacing import job_digest, relative_place


def export_job(state: Checkpoint, checkpoint: str, output: str, storage: str) -> str:
    """fairseq gives a run no name, so it is known by what stays the same from its first checkpoint to its last."""
    place = settings(state, "checkpoint").get("save_dir") or relative_place(checkpoint, output)
    task = settings(state, "task")
    data = [task.get(key) for key in ("data", "source_lang", "target_lang", "lang_pairs")]
    identities = {key: value for key, value in (state.get("task_state") or {}).items() if key.startswith("aan")}
    shapes = {name: list(weight.shape) for name, weight in state["model"].items() if name.endswith(".weight")}
    return job_digest("export", place, settings(state, "common").get("seed"), data, identities, shapes, storage)
