"""What the shell recipes leave to Python. It is no part of the public interface.

A script's `read_options` is start.py, and its `stage` is stage.py.
"""
