"""The steps of the shell recipes that need Python. They are no part of the public interface."""
