"""A step is one job: a task, and the files that it reads and writes."""

from dataclasses import dataclass, field
from typing import NamedTuple

from routeprobe.core.task import Task


@dataclass
class Step:
    """Paths start at `output`."""

    task: Task
    outputs: list[str]
    inputs: list[str] = field(default_factory=list)
    waits_for: list[str] = field(default_factory=list)
    """Files with fixed names. Their times say nothing, so they only put the jobs in order."""
    is_due: bool = False
    """Its outputs may exist, but do not hold what the settings ask for."""
    resources: dict[str, int] = field(default_factory=dict)


class Request(NamedTuple):
    """What the user asked Snakemake for. A model's job measures ahead for other files, but not for unwanted ones."""

    is_paper_only: bool = False
    only_files: frozenset[str] = frozenset()
