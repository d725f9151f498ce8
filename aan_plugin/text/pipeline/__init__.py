"""A text's road through a model: split, protect, search, check, repair, restore. Start at road.py."""
