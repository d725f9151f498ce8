"""The `aan` command: one module per subcommand, each only parsing arguments and printing."""
