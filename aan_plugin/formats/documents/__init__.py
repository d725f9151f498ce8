"""Each kind of text, parsed into the segments that are translated, and written back with their translations."""
