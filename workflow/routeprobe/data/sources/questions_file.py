"""A user's own file of questions, or a benchmark's as the hub holds it."""

import posixpath
import re
from contextlib import suppress
from pathlib import Path
from string import ascii_uppercase as LETTERS

from routeprobe.config.conditions import BASIC_CHART, CHART_FORMATS
from routeprobe.core.errors import counted, quoted
from routeprobe.data.cells import StoredImages
from routeprobe.data.records import Claim
from routeprobe.data.sources.choices import Choice, right_letters, without_letters
from routeprobe.data.sources.claims_file.columns import NUMBERED_IMAGES
from routeprobe.data.sources.claims_file.options import ReadOptions
from routeprobe.data.sources.claims_file.printed_lists import parse_list
from routeprobe.data.sources.claims_file.reader import Fields, FileReader
from routeprobe.data.sources.claims_file.renaming import QUESTIONS
from routeprobe.data.sources.claims_file.values import Record, as_text, checked_text, field_name

_MAX_ITEMS = 1000
_WITH_COMMA = re.compile(r"-?\d+,(\d+) ?%?")


class QuestionsReader(FileReader):
    """A reader of `question` and `answer`. It opens only the images that the options' formats show."""

    subject = QUESTIONS

    def __init__(self, path: Path, options: ReadOptions) -> None:
        super().__init__(path, options)
        self._choices: list[Choice] = []

    def _fields(self, record: Record) -> Fields:
        # Python's json module writes a frame's empty cell as NaN.
        return {name: None if value == "NaN" else value for name, value in super()._fields(record).items()}

    def _label_text(self, fields: Fields) -> str:
        return ", ".join(map(as_text, self._answer_items(fields.get("answer"))))

    def _particulars(self, where: str, fields: Fields) -> Fields:
        options = self._choice_options(where, fields)
        answer, *also_right = self._answers(self._cell(where, "answer"), fields.get("answer"), options)
        if options and answer:
            self._choices.append(Choice(self._cell(where, "answer"), answer, options))
        images = {
            name: found
            for name in (*CHART_FORMATS, *self._options.image_columns)
            if (found := self._images(where, fields, name))
        }
        is_hint_evidence = "hint" in map(field_name, self._options.text_columns)
        return {
            "label": answer,
            "also_right": also_right,
            "options": without_letters(options) if answer else (),
            "hint": "" if is_hint_evidence else self._text(where, fields, "hint"),
            "images": {name: first for name, (first, *_) in images.items()},
            "further_images": {name: others for name, (_, *others) in images.items() if others},
        }

    def _settled(self, claims: list[Claim], records: list[Record]) -> list[Claim]:
        letters = iter(right_letters(self._choices, self._findings))
        numbers = {one.id: found for one in claims if not one.options and (found := _WITH_COMMA.fullmatch(one.label))}
        labels = {id: found[0].replace(",", ".") for id, found in numbers.items() if self._options.decimal == ","}
        labels |= {one.id: next(letters) for one in claims if one.options}
        # A benchmark's own answers must stay as they are, so a comma that is not for thousands is only warned of.
        if not self._options.decimal and (unclear := [found[0] for found in numbers.values() if len(found[1]) != 3]):
            self._findings.note(
                "commas",
                f"Warning: no rule reads {quoted(unclear[0])} as a number ({counted(len(unclear), 'answer')} like it). "
                "Set dataset.decimal to ',' for decimal commas, or to '.' to keep the answers as typed.",
            )
        return [one.model_copy(update={"label": labels.get(one.id, one.label)}) for one in claims]

    @property
    def _lists_alternatives(self) -> bool:
        """Whether each item of a list is a right answer, and not a part of the one answer."""
        names = {self._columns.get("answer", ""), *self._options.columns}
        return "answers" in map(field_name, names) or self._options.rule == "anls"

    def _answer_items(self, value: object) -> list[object]:
        """Text such as `[2014,2016]` stays as it is, since a benchmark's rule compares it letter by letter."""
        items = _as_items(value)
        is_typed_so = isinstance(value, str) and "," in value and "'" not in value and '"' not in value
        return [value] if is_typed_so and not self._lists_alternatives else items

    def _answers(self, where: str, value: object, options: tuple[str, ...]) -> list[str]:
        """The stated answer, then any others that are accepted."""
        if options and isinstance(value, str) and value in options:
            return [str(value)]
        items = [item for item in self._answer_items(value) if as_text(item)] or [None]
        texts = [checked_text(where, item, self._findings, is_needed=True) for item in items]
        distinct = list(dict.fromkeys(texts))
        if options and len(distinct) > 1:
            self._findings.problem(where, "names several options, and a choice has one right answer")
            return [""]
        return distinct if self._lists_alternatives or len(texts) == 1 else [f"[{', '.join(texts)}]"]

    def _choice_options(self, where: str, fields: Fields) -> tuple[str, ...]:
        cell, value = self._cell(where, "options"), fields.get("options")
        if not as_text(value):
            cell, value = f"{where}, columns of options", [fields.get(letter) for letter in LETTERS.lower()]
        if isinstance(value, str):
            try:
                value = parse_list(value, _MAX_ITEMS)
            except ValueError as error:
                self._findings.problem(cell, f'should be a list such as ["Oak", "Elm"], and is {error}')
                return ()
        if isinstance(value, Record) and LETTERS.startswith("".join(sorted(name.upper() for name, _ in value))):
            value = [option for _, option in sorted(value, key=lambda pair: pair[0].upper())]
        if type(value) is not list:
            self._findings.problem(cell, 'should be a list such as ["Oak", "Elm"]')
            return ()
        items = value[: max((place + 1 for place, item in enumerate(value) if as_text(item)), default=0)]
        if len(items) == 1 or len(items) > len(LETTERS):
            self._findings.problem(cell, f"a choice needs 2 to {len(LETTERS)} options, and this has {len(items):,}")
            return ()
        for letter, item in zip(LETTERS, items, strict=False):
            if not as_text(item):
                self._findings.problem(cell, f"option {letter} is empty, and a later one is not", kind="gap")
        return tuple(checked_text(cell, item, self._findings) for item in items)

    def _images(self, where: str, fields: Fields, name: str) -> list[str]:
        columns = [name]
        if name == BASIC_CHART.name and not as_text(fields.get(name)):
            columns = [column for column in NUMBERED_IMAGES if column in fields]
        find = self._image if name in (*self._options.charts, *self._options.image_columns) else _unopened_image
        cells = [(column, item) for column in columns for item in _as_items(fields.get(field_name(column)))]
        return list(filter(None, (find(self._cell(where, column), item) for column, item in cells)))


def _unopened_image(where: str, value: object) -> str:
    """What an image is known by: its path, or the digest that stands for its bytes."""
    name = as_text(dict(value).get("path") if isinstance(value, Record) else value)
    return name and posixpath.normpath(name.replace("\\", "/"))


def _as_items(value: object) -> list[object]:
    """The items of a cell that holds a list, or else its one value."""
    if isinstance(value, StoredImages):
        return list(value.images)
    if isinstance(value, str) and value.startswith("["):
        with suppress(ValueError):
            value = parse_list(value, _MAX_ITEMS)
    return value if type(value) is list else [value]
