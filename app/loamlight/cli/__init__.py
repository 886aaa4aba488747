"""The `loamlight` command line: its argument parser, subcommands and backends."""
