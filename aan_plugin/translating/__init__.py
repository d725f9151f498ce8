"""From a model folder and lines of text to their translations."""
