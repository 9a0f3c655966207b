"""The `routeprobe` command. Subcommands are imported when they run, so that --help answers at once."""

import argparse
import sys
from pathlib import Path

from routeprobe import __version__
from routeprobe.core.errors import exit_with_message
from routeprobe.core.garbage import collect_rarely


def main() -> None:
    """Run the subcommand that the command line names."""
    arguments = sys.argv[1:]
    collect_rarely()
    with exit_with_message():
        if arguments[:1] == ["run"] and not {"-h", "--help"} & set(arguments):
            from routeprobe.commands.run import run_snakemake

            run_snakemake(arguments[1:])
        options = _parser().parse_args(arguments)
        options.work(options)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="routeprobe", description="When a vision-language model gets a chart wrong, where did it lose the chart?"
    )
    parser.add_argument("--version", action="version", version=f"routeprobe {__version__}")
    settings = argparse.ArgumentParser(add_help=False)
    settings.add_argument("--configfile", "--configfiles", nargs="+", default=[], metavar="FILE", help="more settings")
    settings.add_argument("--config", "-C", nargs="+", default=[], metavar="KEY=VALUE", help="single settings")
    commands = parser.add_subparsers(dest="command", required=True)

    init = commands.add_parser("init", help="write a config, a SLURM profile and example claims; overwrites nothing")
    init.add_argument("folder", nargs="?", type=Path, default=Path(), help="default: the working folder")
    init.set_defaults(work=_init)

    check = commands.add_parser("check", parents=[settings], help="report what would fail, what will run and its cost")
    check.add_argument("--profile", help="the SLURM profile to check; default: slurm-a100")
    check.add_argument("--preview", action="store_true", help="write a page with each table, its chart and its prompt")
    check.add_argument(
        "--pilot",
        action="store_true",
        help="check each model in full, try four rows in each format, and time the study",
    )
    check.set_defaults(work=_check)

    commands.add_parser(
        "run",
        help="run the study; further arguments go to Snakemake",
        usage="routeprobe run [Snakemake's arguments]",
        description="Run the study that config.yaml describes. For example: -n, --cores 4, --profile slurm-a100.",
    )

    explain = commands.add_parser("explain", help="go from a benchmark's log to a report, with no settings or model")
    explain.add_argument("logs", nargs="+", type=Path, metavar="LOG", help="several logs are also compared")
    explain.add_argument("--dataset", type=Path, metavar="PATH", help="a folder of ChartQA, or a file of questions")
    explain.add_argument("--rule", default="relaxed", help="the benchmark's rule: relaxed (default), exact or anls")
    explain.add_argument("--output", type=Path, metavar="FOLDER", help="default: results/ and the first log's name")
    explain.set_defaults(work=_explain)

    clean = commands.add_parser("clean", parents=[settings], help="remove stored results that the settings do not use")
    clean.add_argument("--model-work", action="store_true", help="also such activations and adapters")
    clean.set_defaults(work=_clean)
    return parser


def _init(options: argparse.Namespace) -> None:
    from routeprobe.commands.init import write_starter_files

    write_starter_files(options.folder)


def _check(options: argparse.Namespace) -> None:
    from routeprobe.commands.check import check_study
    from routeprobe.config.parse import read_settings
    from routeprobe.data.sources.subject import with_subject

    settings = with_subject(read_settings(options.configfile, options.config))
    if options.preview:
        from routeprobe.commands.preview import write_preview

        write_preview(settings)
    plan = check_study(settings, options.profile, is_thorough=options.pilot)
    if options.pilot:
        from routeprobe.commands.pilot import run_pilot

        run_pilot(plan)


def _explain(options: argparse.Namespace) -> None:
    from routeprobe.commands.explain import explain

    explain(options.logs, options.dataset, options.rule, options.output)


def _clean(options: argparse.Namespace) -> None:
    from routeprobe.commands.clean import clean_output
    from routeprobe.config.parse import read_settings
    from routeprobe.data.sources.subject import with_subject

    clean_output(with_subject(read_settings(options.configfile, options.config)), options.model_work)
