"""Experiments: `aan prepare`, the recipes' steps and reports, `aan bench` and the demo."""
