"""`aan demo`: the whole pipeline on a small synthetic corpus."""
