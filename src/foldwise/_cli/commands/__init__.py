"""One module per subcommand. The docstring of its `run_` function is the text of its --help."""
