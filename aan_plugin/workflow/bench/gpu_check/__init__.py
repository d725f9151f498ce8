"""`make gpu-check`: all that needs a GPU, in under 8 minutes, with one report. It runs in a checkout."""
