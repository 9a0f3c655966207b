"""What a job is given: a task, which holds all the settings and paths that it reads."""

from importlib import import_module
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from routeprobe.core.digests import code_digest
from routeprobe.core.files import digest


class Task(BaseModel):
    output: Path
    """The study's folder. Other paths start there, so that moving it changes no key."""

    def run(self, target: Path) -> None:
        raise NotImplementedError

    def key(self) -> str:
        return digest([self.identity(), code_digest(type(self).__module__)])

    def identity(self) -> Any:
        """All but the code that decides what the task writes."""
        return self.model_dump(mode="json", exclude={"output"})


def name_of(item: object) -> str:
    """Its class, in a form that another process can import."""
    return f"{type(item).__module__}:{type(item).__name__}"


def import_named(name: str) -> Any:
    module, attribute = name.split(":")
    return getattr(import_module(module), attribute)
