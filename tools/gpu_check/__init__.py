"""`make gpu-check`: all that needs a GPU, in under 10 minutes, with one report."""
