"""Programs under construction, and the bound on the work that goes into them."""

from typing import NamedTuple

from routeprobe.questions.programs.grid import Grid
from routeprobe.questions.programs.steps import Block, Item, Node, Step, apply, evaluate

MOST_WORK = 600_000
"""One unit is a value handled. Making a draft takes `_DRAFT_WORK` more."""
_DRAFT_WORK = 15
_STEP_DOUBT = 0.02  # Of two programs that explain the same words, the shorter wins.


class OutOfWorkError(Exception):
    """The search was cut short, so a program that it found may have a rival that it did not."""


class Guess(NamedTuple):
    """The lines that are taken for the series which the question names by a colour, or not at all."""

    colour: int
    axis: int
    lines: tuple[int, ...]


class Draft(NamedTuple):
    """A program or a part of one, with its result on the table."""

    node: Node
    items: list[Item]
    words: int = 0
    """The question's words that it explains."""
    doubt: float = 0
    """The weight of what it does without the question's saying so."""
    guess: Guess | None = None

    @property
    def block(self) -> Block:
        """The first block that it works on, which is empty for a constant."""
        node = self.node
        while isinstance(node, Step):
            node = node.inputs[0]
        return node if isinstance(node, Block) else Block((), ())

    def explaining(self, words: int, doubt: float = 0) -> "Draft":
        """This with further words explained, and further doubt."""
        return Draft(self.node, self.items, self.words | words, self.doubt + doubt, self.guess)


def constant(value: float, words: int = 0) -> Draft:
    """A number from the question."""
    return Draft(value, [Item(None, None, value)], words)


def agree(one: Draft, other: Draft) -> bool:
    """Whether the two take one colour for one line, and different colours for different lines."""
    if one.guess is None or other.guess is None:
        return True
    if len(one.guess.lines) != len(other.guess.lines):
        return False
    is_same_line = one.guess[1:] == other.guess[1:]
    return one.guess.axis == other.guess.axis and (one.guess.colour == other.guess.colour) == is_same_line


class Drafter:
    """Makes drafts on one table, and counts the work."""

    def __init__(self, grid: Grid) -> None:
        self.grid = grid
        self._work_left = MOST_WORK

    def spend(self, work: int) -> None:
        """Count work, and raise `OutOfWorkError` once there has been too much."""
        self._work_left -= work
        if self._work_left < 0:
            raise OutOfWorkError

    def block(self, block: Block, words: int = 0, doubt: float = 0, guess: Guess | None = None) -> Draft:
        """The numbers in a block."""
        self.spend(_DRAFT_WORK + len(block.rows) * len(block.columns))
        return Draft(block, evaluate(block, self.grid.value), words, doubt, guess)

    def cell(self, item: Item, among: Draft) -> Draft:
        """One of a block's numbers alone."""
        assert item.row is not None
        assert item.column is not None
        self.spend(_DRAFT_WORK)
        return among._replace(node=Block((item.row,), (item.column,)), items=[item])

    def step(
        self, operation: str, *inputs: Draft, words: int = 0, doubt: float = 0, setting: int | str | None = None
    ) -> Draft:
        """An operation on other drafts."""
        self.spend(_DRAFT_WORK + len(inputs[0].items))
        step = Step(operation, tuple(one.node for one in inputs), setting)
        first, last = inputs[0], inputs[-1]
        doubt += max(first.doubt, last.doubt) + _STEP_DOUBT
        items = apply(step, [one.items for one in inputs])
        return Draft(step, items, words | first.words | last.words, doubt, first.guess or last.guess)
