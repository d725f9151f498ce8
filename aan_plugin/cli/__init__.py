"""The `aan` command, with one module for each subcommand; it may import any package."""
