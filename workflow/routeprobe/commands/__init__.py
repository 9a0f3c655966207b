"""The subcommands of `routeprobe`."""
