"""The text pipeline: split, protect, search, check, repair, restore. Start at pipeline.py."""
