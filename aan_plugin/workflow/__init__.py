"""Experiments: preparing data, the recipes' steps and reports, benchmarks and the demo; it may import any package
but cli.
"""
