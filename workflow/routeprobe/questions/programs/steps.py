"""The steps that a program is made of, and how they are worked out and written down."""

import math
import operator
import statistics
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise, product
from typing import NamedTuple

ROW, COLUMN = AXES = (0, 1)
Place = tuple[int, int]
"""A cell's row and column, from 0. Column 0 holds the rows' labels."""
Values = Callable[[Place], float | None]


class Item(NamedTuple):
    """A value, with the row and the column that it belongs to, if it belongs to just one."""

    row: int | None
    column: int | None
    value: float


class Block(NamedTuple):
    """The numbers in some rows and columns."""

    rows: Sequence[int]
    columns: Sequence[int]


class Step(NamedTuple):
    """An operation on blocks, constants and the results of other steps."""

    operation: str
    inputs: tuple["Step | Block | float", ...]
    setting: int | str | None = None
    """The place in a ranking, the number of values to keep, or the fold to apply to each row or column."""


Node = Step | Block | float


def is_equal(one: float, other: float) -> bool:
    """Whether two values differ by no more than the error of floating-point arithmetic."""
    return math.isclose(one, other, rel_tol=1e-9, abs_tol=1e-12)


def _only_mode(values: list[float]) -> float | None:
    modes = statistics.multimode(values)
    return modes[0] if len(modes) == 1 else None


FOLDS: dict[str, Callable[[list[float]], float | None]] = {
    "sum": sum,
    "average": lambda values: sum(values) / len(values),
    "median": statistics.median,
    "mode": _only_mode,
    "product": math.prod,
    "count": len,
    "maximum": max,
    "minimum": min,
    "gap": lambda values: max(values) - min(values) if len(values) > 1 else None,
    "difference": lambda values: values[0] - values[1] if len(values) == 2 else None,
    "ratio": lambda values: values[0] / values[1] if len(values) == 2 and values[1] else None,
    "trend": lambda values: values[-1] - values[0] if len(values) > 1 else None,
}
"""Each makes one value of all the values of a single input, or of the first value of each of several."""
RELATIONS: dict[str, Callable[[float, float], bool]] = {
    "above": lambda one, other: one > other and not is_equal(one, other),
    "below": lambda one, other: one < other and not is_equal(one, other),
    "at least": operator.ge,
    "at most": operator.le,
    "equal to": is_equal,
    "about": lambda one, other: math.isclose(one, other, rel_tol=0.01),
}
"""Each keeps the values of its first input that stand so to its second. `is above` and the like give 1 or 0."""
LABEL_OF = ("row of", "column of")
EACH = ("each row", "each column")
_SKILLS = {
    "extreme": ("highest", "lowest", "top", "bottom", "maximum", "minimum"),
    "compare": ("higher", "lower", "above", "below", "at least", "at most", "repeated"),
    "count": ("count", "mode"),
    "sum": ("sum",),
    "difference": ("difference", "gap"),
    "average": ("average", "median"),
    "ratio": ("ratio", "product"),
    "trend": ("trend", "changes"),
}
_SKILL_OF = {operation: skill for skill, operations in _SKILLS.items() for operation in operations}


def apply(step: Step, inputs: Sequence[list[Item]]) -> list[Item]:
    """The step's result from those of its inputs. It is empty where there is none, as after a division by zero."""
    name, items, setting = step.operation, inputs[0], step.setting
    if name == "count":
        return [Item(None, None, len(items))]
    if not all(inputs):
        return []
    if name in FOLDS:
        return _folded(name, items if len(inputs) == 1 else [one[0] for one in inputs])
    if name in RELATIONS:
        return [item for item in items if RELATIONS[name](item.value, inputs[1][0].value)]
    if name.startswith("is "):
        return [Item(None, None, RELATIONS[name.removeprefix("is ")](items[0].value, inputs[1][0].value))]
    if name in EACH:
        lines = defaultdict(list)
        for item in items:
            lines[item[EACH.index(name)]].append(item)
        return [item for line in lines.values() for item in _folded(str(setting), line)]
    if name == "changes":
        return [later._replace(value=later.value - earlier.value) for earlier, later in pairwise(items)]
    if name == "repeated":
        counts = Counter(item.value for item in items)
        return [item for item in items if counts[item.value] > 1]
    if name == "scaled":
        return [item._replace(value=item.value * inputs[1][0].value) for item in items]
    if name in LABEL_OF:
        return items
    return _ranked(name, items, int(setting or 1))


def _folded(name: str, items: list[Item]) -> list[Item]:
    value = FOLDS[name]([item.value for item in items])
    if value is None or not math.isfinite(value):
        return []
    rows, columns = {item.row for item in items}, {item.column for item in items}
    return [Item(rows.pop() if len(rows) == 1 else None, columns.pop() if len(columns) == 1 else None, value)]


def _ranked(name: str, items: list[Item], place: int) -> list[Item]:
    """The items up to a place for `top` and `bottom`, and otherwise all that tie at it."""
    if place > len(items):
        return []
    ranking = sorted(items, key=operator.attrgetter("value"), reverse=name in ("highest", "higher", "top"))
    if name in ("top", "bottom"):
        return ranking[:place]
    return [item for item in items if is_equal(item.value, ranking[place - 1].value)]


def evaluate(node: Node, values: Values) -> list[Item]:
    """The result on a table's values, or on any others in their places."""
    if isinstance(node, Step):
        return apply(node, [evaluate(one, values) for one in node.inputs])
    if isinstance(node, Block):
        return [Item(*place, value) for place in places_in(node) if (value := values(place)) is not None]
    return [Item(None, None, node)]


def places_in(node: Node) -> Iterator[Place]:
    """The places of all the blocks in a program, with any that hold no number."""
    if isinstance(node, Block):
        yield from product(node.rows, node.columns)
    elif isinstance(node, Step):
        for one in node.inputs:
            yield from places_in(one)


def skill_of(node: Node) -> str:
    """The skill of the outermost operation that does more than find or rescale a value."""
    if not isinstance(node, Step):
        return "read"
    first = node.inputs[0]
    # Whether something rose is asked by comparing its trend with zero.
    if isinstance(first, Step) and "trend" in (first.operation, first.setting) and node.inputs[1:] == (0,):
        return "trend"
    if node.operation.startswith("is "):
        return "compare"
    return _SKILL_OF.get(str(node.setting) if node.operation in EACH else node.operation) or skill_of(first)


def describe(node: Node, name_block: Callable[[Block], str]) -> str:
    """The program as a formula, such as `difference(highest([Sales]), [2019, Sales])`."""
    if isinstance(node, Block):
        return name_block(node)
    if not isinstance(node, Step):
        return f"{node:.12g}"
    parts = [describe(one, name_block) for one in node.inputs]
    return f"{node.operation}({', '.join(parts if node.setting in (None, 1) else [*parts, str(node.setting)])})"
