"""Which of the package's files, and which libraries, decide what a module computes. No module is imported for this."""

import ast
import re
import sys
from functools import cache
from importlib import metadata
from importlib.util import resolve_name
from pathlib import Path
from typing import NamedTuple

from routeprobe.core.files import PACKAGE, digest

_TEMPLATE = re.compile(r"[\w./-]+\.(?:html|css|js)")
_MODULE = re.compile(r"routeprobe(\.\w+)+")
_FINDERS = ("walk_packages", "iter_modules")
_DISTRIBUTIONS = {
    "sklearn": "scikit-learn scipy",
    "statsmodels": "statsmodels scipy",
    "PIL": "pillow",
    "yaml": "pyyaml",
}
_DECIDE_NO_VALUE = {"filelock", "pooch", "pydantic", "threadpoolctl", "tqdm"}
# This class has fields and no methods, so the values that a task holds say all that it decides.
_ONLY_VALUES = "routeprobe.config.settings.ProbeSettings"


class _Uses(NamedTuple):
    modules: set[str]
    """Dotted names, of this package or of a library. One may end in the name of a function or class."""
    files: set[Path]
    """Templates, and modules that are found by being in a folder."""


@cache
def code_digest(*modules: str) -> str:
    """A hash of the `source_files` of these modules."""
    return digest([digest(path.read_bytes()) for path in sorted(source_files(*modules))])


def source_files(*modules: str) -> set[Path]:
    """The files of these modules, of their parent packages, and of the package's code and templates that they use."""
    return {path for path, _ in _reached(modules)}


@cache
def library_versions(*modules: str) -> dict[str, str]:
    """By name, the version of each library that those files import."""
    imported = {name.partition(".")[0] for visit in _reached(modules) for name in _uses(*visit).modules}
    libraries = imported - sys.stdlib_module_names - _DECIDE_NO_VALUE - {PACKAGE.name}
    return {name: _version(name) for library in libraries for name in _DISTRIBUTIONS.get(library, library).split()}


@cache
def _version(distribution: str) -> str:
    try:
        return metadata.version(distribution)
    except metadata.PackageNotFoundError:
        return "absent"


@cache
def _reached(modules: tuple[str, ...]) -> set[tuple[Path, bool]]:
    """Each file, with whether its functions can be called. Those of a package that is only passed through can't."""
    waiting = [visit for module in modules for visit in _visits(module)]
    seen: set[tuple[Path, bool]] = set()
    while waiting:
        if (visit := waiting.pop()) not in seen:
            seen.add(visit)
            uses = _uses(*visit)
            waiting += [(path, True) for path in uses.files]
            waiting += [one for name in uses.modules - {_ONLY_VALUES} for one in _visits(name)]
    return seen


@cache
def _visits(dotted: str) -> list[tuple[Path, bool]]:
    """The files that importing a name runs. The package's own is left out, as it holds the version and no logic."""
    package, *parts = dotted.split(".")
    paths = [PACKAGE.joinpath(*parts[:depth]) for depth in range(1, len(parts) + 1) if package == PACKAGE.name]
    files = [file for path in paths for file in (path / "__init__.py", path.with_suffix(".py")) if file.is_file()]
    return [(file, file == files[-1]) for file in files]


@cache
def _uses(path: Path, is_called: bool) -> _Uses:
    uses = _Uses(set(), set())
    if path.suffix != ".py":
        return uses
    nodes, annotating = _read(path, is_called)
    named = {node.id for node in nodes if isinstance(node, ast.Name)}
    defined = {node.name for node in nodes if isinstance(node, ast.FunctionDef | ast.ClassDef)}
    # A function's annotations run nothing: whoever made its arguments has imported their code.
    only_annotate = annotating - named
    package = ".".join(path.relative_to(PACKAGE.parent).parent.parts)
    for node in nodes:
        match node:
            case ast.Import():
                uses.modules.update(alias.name for alias in node.names)
            case ast.ImportFrom():
                origin = resolve_name("." * node.level + (node.module or ""), package)
                used = (alias for alias in node.names if (alias.asname or alias.name) not in only_annotate)
                uses.modules.update(f"{origin}.{alias.name}" for alias in used)
            case ast.Constant(value=str(text)) if _MODULE.fullmatch(text):
                uses.modules.add(text)
            case ast.Constant(value=str(text)) if _TEMPLATE.fullmatch(text) and (path.parent / text).is_file():
                uses.files.add(path.parent / text)
            case ast.Call(func=ast.Name(id=name)) if not is_called and name in defined:  # It runs as it is imported.
                return _uses(path, True)
            case ast.Attribute(attr=name) | ast.Name(id=name) if name in _FINDERS:
                uses.files.update(path.parent.rglob("*.py"))
    return uses


def _read(path: Path, is_called: bool) -> tuple[list[ast.AST], set[str]]:
    """The nodes that can run, and the names in the annotations of functions."""
    nodes: list[ast.AST] = []
    annotating: set[str] = set()
    waiting: list[ast.AST] = [ast.parse(path.read_bytes(), path)]
    while waiting:
        nodes.append(node := waiting.pop())
        if isinstance(node, ast.FunctionDef):
            signature = [*node.args.posonlyargs, *node.args.args, *node.args.kwonlyargs, *filter(None, [node.returns])]
            annotating |= {one.id for part in signature for one in ast.walk(part) if isinstance(one, ast.Name)}
            waiting += [*node.decorator_list, *node.args.defaults, *filter(None, node.args.kw_defaults)]
            waiting += node.body if is_called else []
        else:
            waiting += ast.iter_child_nodes(node)
    return nodes, annotating
