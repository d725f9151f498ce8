"""What is stored: model folders, checkpoints, datasets, and the documents that are translated; it may import engine
and text.
"""
