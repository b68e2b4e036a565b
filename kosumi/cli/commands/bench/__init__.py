"""`kosumi bench` and its subcommands."""
