"""`routeprobe run`: Snakemake, given the shipped Snakefile and profiles."""

import argparse
import os
import sys
from pathlib import Path
from typing import NoReturn

from routeprobe.core.files import SHIPPED


def run_snakemake(arguments: list[str]) -> NoReturn:
    # Replacing this process lets Snakemake receive signals itself.
    os.execv(sys.executable, [sys.executable, "-m", "snakemake", *snakemake_arguments(arguments)])


def snakemake_arguments(arguments: list[str]) -> list[str]:
    parser = argparse.ArgumentParser(prog="routeprobe run", add_help=False, allow_abbrev=False)
    parser.add_argument("--profile", action="append", default=[])
    options, rest = parser.parse_known_args(arguments)
    profiles = [f"--profile={find_profile(name)}" for name in options.profile]
    # The user's own --cores comes later and wins. A profile sets its own.
    return [f"--snakefile={SHIPPED / 'Snakefile'}", *(profiles or ["--cores=all"]), *rest]


def find_profile(name: str) -> str:
    """The user's editable copy before the shipped one. Any other name is left to Snakemake."""
    folders = [Path(name), Path("profiles", name), SHIPPED / "profiles" / name]
    return next((str(folder.absolute()) for folder in folders if folder.is_dir()), name)
