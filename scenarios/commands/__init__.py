"""The subcommands of `koinesim`."""
