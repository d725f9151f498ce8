"""What is stored: model folders, checkpoints and datasets, and the documents that are translated."""
