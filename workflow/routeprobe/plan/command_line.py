"""What Snakemake was started with, read from its arguments and profiles, as it does not tell a Snakefile."""

import argparse
import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path

import yaml

from routeprobe.core.errors import InputError
from routeprobe.core.files import SHIPPED, read_text

Resources = list[tuple[str, object]]
"""Names and values, for whichever rule they are given."""
_SECTIONS = ("default-resources", "set-resources")


def find_profile(name: str) -> str:
    """The folder of a profile: the user's editable copy before the shipped one. Any other name is returned as it is."""
    folders = [Path(name), Path("profiles", name), SHIPPED / "profiles" / name]
    return next((str(folder.absolute()) for folder in folders if folder.is_dir()), name)


def given_resources() -> Resources:
    """The resources that the command line and its profiles set."""
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    for section in _SECTIONS:
        parser.add_argument(f"--{section}", dest="resources", nargs="*", action="extend", default=[])
    options, _ = parser.parse_known_args()
    return [*_pairs(options.resources), *(pair for file in _given_profiles() for pair in profile_resources(file))]


def may_submit() -> bool:
    """Whether the command line or a profile names an executor, which can send jobs to other machines."""
    return _has("-e.*|--exe.*") or any("executor" in read_text(file) for file in _given_profiles())


def profile_resources(path: Path) -> Resources:
    """The resources that a profile's file sets."""
    try:
        profile = yaml.safe_load(read_text(path)) or {}
        return [pair for section in _SECTIONS for pair in _pairs(profile.get(section))]
    except (yaml.YAMLError, AttributeError) as error:
        raise InputError(f"{path} is not a profile: {error}") from None


def deletes_output() -> bool:
    """Whether Snakemake is about to delete the outputs. It runs no job and no handler before that."""
    return _has("--delete-a.*") and not _has("-[a-z]*n[a-z]*|--dry-?run")


def prints_data() -> bool:
    """Whether Snakemake writes a graph, a table or a list to standard output, for another program to read."""
    return _has("--(d3)?dag.*|--(rule|file)graph.*|--(detailed-)?summary|-[SD]|--list.*|--l[ipc]|--containerize.*")


def names_target(name: str) -> bool:
    """Whether an argument is this target."""
    return name in sys.argv[1:]


def names_a_file_in(folder: str) -> bool:
    """Whether an argument is a path in this folder, as a file target is."""
    return any(Path(folder).absolute() in Path(argument).absolute().parents for argument in sys.argv[1:])


def _has(pattern: str) -> bool:
    return any(re.fullmatch(pattern, argument) for argument in sys.argv[1:])


def _given_profiles() -> list[Path]:
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("--profile", action="append")
    parser.add_argument("--workflow-profile", default="default")
    options, _ = parser.parse_known_args()
    names = [*(options.profile or [os.environ.get("SNAKEMAKE_PROFILE")]), options.workflow_profile]
    return [file for name in filter(None, names) for file in _profile_files(name)[:1]]


def _profile_files(name: str) -> list[Path]:
    settings = os.environ.get("XDG_CONFIG_HOME", Path.home() / ".config")
    # A relative name starts where Snakemake was started, which with --directory is not the working folder.
    folders: list[str | Path] = [os.environ.get("PWD", "."), Path(settings, "snakemake"), "/etc/xdg/snakemake"]
    places = [Path(name), *(Path(folder, name) for folder in folders), Path(find_profile(name))]
    files = [file for place in places for file in (place, *place.glob("profile*.yaml"), *place.glob("config*.yaml"))]
    return [file for file in files if file.is_file()]


def _pairs(section: object) -> Iterator[tuple[str, object]]:
    """A profile has mappings, or lists of `rule:name=value` as the command line does."""
    if isinstance(section, dict):
        for name, value in section.items():
            yield from _pairs(value) if isinstance(value, dict) else [(name, value)]
    elif isinstance(section, list):
        for name, _, value in (str(entry).partition("=") for entry in section):
            yield name.rpartition(":")[2], value
