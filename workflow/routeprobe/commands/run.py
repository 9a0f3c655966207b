"""`routeprobe run`: Snakemake, given the shipped Snakefile and profiles."""

import argparse
import os
import sys
from typing import NoReturn

from routeprobe.core.files import SHIPPED
from routeprobe.plan.command_line import find_profile


def run_snakemake(arguments: list[str]) -> NoReturn:
    """Replace this process with Snakemake, which then receives signals itself."""
    os.execv(sys.executable, [sys.executable, "-m", "snakemake", *snakemake_arguments(arguments)])


def snakemake_arguments(arguments: list[str]) -> list[str]:
    """The user's arguments, after those that name the Snakefile and the profile."""
    parser = argparse.ArgumentParser(prog="routeprobe run", add_help=False, allow_abbrev=False)
    parser.add_argument("--profile", action="append", default=[])
    options, rest = parser.parse_known_args(arguments)
    profiles = [f"--profile={find_profile(name)}" for name in options.profile]
    # The user's own --cores and --quiet come later and win. A profile sets its own.
    defaults = profiles or ["--cores=all", "--quiet", "host", "reason"]
    return [*defaults, f"--snakefile={SHIPPED / 'Snakefile'}", *rest]
