"""The `routeprobe` command. Subcommands are imported when they run, so that --help answers at once."""

import argparse
import sys
from pathlib import Path

from routeprobe import __version__
from routeprobe.errors import exit_with_message


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="routeprobe", description="Did a vision-language model fail to see the chart, or fail to use it?"
    )
    parser.add_argument("--version", action="version", version=f"routeprobe {__version__}")
    commands = parser.add_subparsers(dest="command", required=True)
    init = commands.add_parser("init", help="write a config, a SLURM profile and example claims; overwrites nothing")
    init.add_argument("folder", nargs="?", type=Path, default=Path(), help="default: the working folder")
    check = commands.add_parser("check", help="report what would fail and what will run, with no weights loaded")
    check.add_argument("--configfile", "--configfiles", nargs="+", default=[], metavar="FILE", help="more settings")
    check.add_argument("--config", "-C", nargs="+", default=[], metavar="KEY=VALUE", help="single settings")
    commands.add_parser(
        "run",
        help="run the study; further arguments go to Snakemake",
        usage="routeprobe run [Snakemake's arguments]",
        description="Run the study that config.yaml describes. For example: -n, --cores 4, --profile slurm-a100.",
    )
    arguments = sys.argv[1:]
    with exit_with_message():
        if arguments[:1] == ["run"] and not {"-h", "--help"} & set(arguments):
            from routeprobe.commands.run import run_snakemake

            run_snakemake(arguments[1:])
        options = parser.parse_args(arguments)
        if options.command == "init":
            from routeprobe.commands.init import write_starter_files

            write_starter_files(options.folder)
        else:
            from routeprobe.commands.check import check_study

            check_study(options.configfile, options.config)
