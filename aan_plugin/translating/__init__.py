"""From a checkpoint to a model folder, and from a model folder and a stream of text to its translation."""
