"""From a checkpoint to a model folder: all of `aan export`."""
