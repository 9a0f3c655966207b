"""Lists as Python and NumPy print them, which is how pandas saves a list in a CSV file or a workbook.

`ast.literal_eval` would not do: NumPy prints no commas, and Python joins ['a' 'b'] into one text.
"""

import ast
import re
import warnings
from contextlib import suppress
from itertools import islice

from routeprobe.data.cells import StoredNumber
from routeprobe.data.sources.claims_file.values import parse_json

_TOKEN = re.compile(
    r"""(?P<text>'(?:[^'\\\n]|\\.)*+'|"(?:[^"\\\n]|\\.)*+")
    | (?P<opening>\[|\(|(?:array|list|Decimal|np\.\w+)\()
    | (?P<closing>[\])])
    | (?P<number>[-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?)
    | (?P<missing>None|nan|NaT|<NA>)
    | (?P<word>(?:np\.)?(?P<name>True|False|-?inf)_?)
    | (?P<ignored>,|dtype=(?:'[^']*'|\w+))
    | (?P<other>\.\.\.|\S)""",
    re.VERBOSE,
)
_MAX_DEPTH = 10


def parse_list(text: str, max_values: int) -> object:
    """What the text holds as JSON or as a printed list, numbers as typed. A `ValueError` says why it is neither."""
    if sum(map(text.count, ",[")) > 20 * max_values:  # Before it is parsed: there may be millions.
        raise ValueError(f"more than the limit of {max_values:,} cells")
    with suppress(ValueError):
        return parse_json(text)
    try:
        return _parse_printed(text, max_values)
    except ValueError as error:
        raise ValueError(f"neither JSON nor a list as Python prints it: {error}") from None


def _parse_printed(text: str, max_values: int) -> list[object]:
    lists: list[list[object]] = [[]]
    openings: list[str] = []
    tokens = _TOKEN.finditer(text)
    for token in islice(tokens, 8 * max_values):
        match token.lastgroup:
            case "opening" if len(openings) < _MAX_DEPTH:
                lists.append([])
                openings.append(token[0])
            case "closing" if openings and (openings[-1] == "[") == (token[0] == "]"):
                items, is_call = lists.pop(), len(openings.pop()) > 1
                lists[-1] += items if is_call else [items]  # array([1]) stands for [1].
            case "text":
                lists[-1].append(_unquoted(token[0]))
            case "number":
                lists[-1].append(StoredNumber(re.sub(r"\.(?!\d)", "", token[0])))  # NumPy prints 14.0 as `14.`
            case "missing" | "word":
                lists[-1].append(token["name"])
            case "other" if token[0] == "...":
                raise ValueError("NumPy printed '...' in place of values. Save the claims as Parquet or JSON")
            case "opening" | "closing" | "other":
                raise ValueError(f"{token[0]!r} at character {token.start() + 1} is out of place")
    if next(tokens, None):
        raise ValueError(f"it has more than the limit of {max_values:,} cells")
    if openings or len(lists[0]) != 1 or not isinstance(lists[0][0], list):
        raise ValueError("its brackets don't make one list")
    return lists[0][0]


def _unquoted(literal: str) -> str:
    try:
        with warnings.catch_warnings(action="ignore"):  # Of a backslash that escapes nothing, and is kept.
            return ast.literal_eval(literal) if "\\" in literal else literal[1:-1]
    except SyntaxError as error:
        raise ValueError(error.msg) from None
