"""The subcommands. Each module is imported only when its subcommand runs."""
