"""The `rankmeter` command. `main` has the parser, and each subcommand has a module."""
