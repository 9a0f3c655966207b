"""How often the search finds a real question's cells, against labels that were made before it was written.

programs_labels.csv is model-labelled. It covers 125 questions of ChartQA's test split, by their position in a sample's
two files. Its `cells` are blocks such as `0+2:1`: rows 0 and 2 of the data, in column 1, with `*` for all. A question
that its table cannot answer has no skill and no cells.
"""

import argparse
import csv
import json
import time
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from typing import NamedTuple

from routeprobe.questions.programs import Program, find_program
from routeprobe.questions.programs.grid import number_in
from routeprobe.questions.stated import Stated

SAMPLE = Path(__file__).parents[2] / "shared/data/chartqa/test"


class Labelled(NamedTuple):
    """A question with its table, and the skill and the places of the cells that it needs."""

    split: str
    stated: Stated
    columns: list[str]
    rows: list[list[str]]
    skill: str
    places: set[tuple[int, int]]

    def is_right(self, program: Program | None) -> bool:
        """Whether the program has just the labelled cells."""
        return program is not None and set(program.places) == self.places


def labelled(folder: Path) -> Iterator[Labelled]:
    """The sample's questions with their labels."""
    splits = {name: json.loads((folder / f"test_{name}.json").read_bytes()) for name in ("human", "augmented")}
    for label in csv.DictReader(Path(__file__).with_name("programs_labels.csv").read_text().splitlines()):
        question = splits[label["split"]][int(label["index"])]
        table = (folder / "tables" / question["imgname"]).with_suffix(".csv")
        columns, *rows = csv.reader(table.read_text(encoding="utf-8").splitlines())
        places = set()
        for block in label["cells"].split():
            down, across = block.split(":")
            places |= set(product(_lines(down, range(len(rows))), _lines(across, range(1, len(columns)))))
        numbers = {(row, column) for row, column in places if number_in(rows[row][column]) is not None}
        stated = Stated(question["query"], question["label"])
        yield Labelled(label["split"], stated, columns, rows, label["skill"], numbers)


def _lines(text: str, every: range) -> list[int]:
    return list(every if text == "*" else map(int, text.split("+")))


def _share(count: int, total: int) -> str:
    return f"{count} of {total} ({count / max(total, 1):.0%})"


def measure(questions: list[Labelled]) -> Iterator[str]:
    """The shares found and wrong, how often a false answer gets a program, and the time taken."""
    start = time.process_time()
    programs = [find_program(one.stated, one.columns, one.rows) for one in questions]
    seconds = time.process_time() - start
    for splits in (("human", "augmented"), ("human",), ("augmented",)):
        pairs = [(one, program) for one, program in zip(questions, programs, strict=True) if one.split in splits]
        right = [(one, program) for one, program in pairs if program and one.is_right(program)]
        given = sum(program is not None for _, program in pairs)
        yield (
            f"{' and '.join(splits)}: right cells for {_share(len(right), sum(bool(one.places) for one, _ in pairs))} "
            f"that a table can answer, wrong cells in {_share(given - len(right), given)} given, "
            f"right skill in {_share(sum(one.skill == program.skill for one, program in right), len(right))}"
        )
    false = [
        find_program(one.stated._replace(answer=f"{value * factor:.2f}"), one.columns, one.rows)
        for one, factor in product(questions, (0.7, 0.85, 1.15, 1.3))
        if (value := number_in(one.stated.answer))
    ]
    yield f"numbers made false by 15% or 30%: a program for {_share(sum(map(bool, false)), len(false))}"
    yield f"{1000 * seconds / len(questions):.1f} ms of CPU time a question"


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.programs", description=__doc__)
    parser.add_argument("--sample", type=Path, default=SAMPLE, help="the folder of the 125 questions")
    folder = parser.parse_args(arguments).sample
    print(*measure(list(labelled(folder))) if folder.is_dir() else [f"Skipped: {folder} is absent."], sep="\n")


if __name__ == "__main__":
    main()
