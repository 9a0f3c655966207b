"""What a job is given: a task, which holds all the settings and paths that it reads."""

from importlib import import_module
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from routeprobe.core.code import code_digest, library_versions
from routeprobe.core.files import digest


class Task(BaseModel):
    """One job's work, as a record that can be written to JSON and run in another process."""

    output: Path
    """The study's folder. Other paths start there, so that moving it changes no key."""

    def run(self, target: Path) -> None:
        """Do the work, and write `target`, which is the job's first output."""
        raise NotImplementedError

    def key(self) -> str:
        """A hash of all that decides what the task writes: its values, its code and its libraries' versions."""
        module = type(self).__module__
        return digest([self.identity(), code_digest(module), library_versions(module)])

    def identity(self) -> object:
        """The values that decide what the task writes, as JSON can hold them."""
        return self.model_dump(mode="json", exclude={"output"})


def name_of(item: object) -> str:
    """The name of an object's class, as `module:name`, which another process can import."""
    return f"{type(item).__module__}:{type(item).__name__}"


def import_named(name: str) -> Any:
    """The class that `name_of` named."""
    module, attribute = name.split(":")
    return getattr(import_module(module), attribute)
