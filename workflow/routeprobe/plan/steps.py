"""A step is one job: a task, and the files that it reads and writes."""

from dataclasses import dataclass, field
from typing import Any

from routeprobe.core.task import Task, import_named, name_of


@dataclass
class Step:
    """A task with its files, named as in `layout`."""

    task: Task
    outputs: list[str]
    inputs: list[str] = field(default_factory=list)
    is_due: bool = False
    """Whether it has to run: its outputs are missing and wanted, or do not hold what the settings ask for."""

    def as_json(self) -> dict[str, Any]:
        """The step as JSON can hold it."""
        return vars(self) | {"task": [name_of(self.task), self.task.model_dump(mode="json")]}

    @classmethod
    def from_json(cls, written: dict[str, Any]) -> "Step":
        """The step that `as_json` wrote."""
        name, values = written["task"]
        return cls(**written | {"task": import_named(name).model_validate(values)})
