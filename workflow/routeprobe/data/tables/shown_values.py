"""A typed value as a spreadsheet shows it: 12 and not 12.0, and 12.5% where the cell's format says so."""

import datetime
import math
import re
from decimal import ROUND_HALF_UP, Context, Decimal

from routeprobe.data.cells import StoredNumber

_LITERAL = r'"[^"]*"|\\.|[_*].|\[[^\]]*\]'
_NUMBER_FORMAT = re.compile(
    rf"(?P<before>(?:{_LITERAL}|[^#0?])*?)(?P<whole>[#0?][#0?,]*?|(?=\.))(?P<thousands>,*)"
    rf"(?:\.(?P<places>[#0?]*)(?P<more_thousands>,*))?(?P<exponent>E[+-]0+)?(?P<after>(?:{_LITERAL}|[^#0?,./])*)"
)
_DATE_PART = re.compile(rf"{_LITERAL}|y+|m+|d+", re.IGNORECASE)
_WIDE = Context(prec=400, rounding=ROUND_HALF_UP)


def shown(value: object, number_format: str = "General") -> str:
    """The text of a typed value under one of Excel's number formats."""
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    if isinstance(value, bytes):
        return "<binary>"
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, int | float | Decimal):
        # Spreadsheets keep 15 digits, so 0.1 + 0.2 shows as 0.3.
        plain = f"{value:.15g}" if isinstance(value, float) else str(value)
        return StoredNumber(_formatted(Decimal(plain), number_format) or plain)
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        return _date(value, number_format)
    if isinstance(value, datetime.datetime | datetime.time) and not value.second and "s" not in number_format:
        return str(value).removesuffix(":00") if value.tzinfo is None else str(value)
    return str(value).strip()


def _formatted(value: Decimal, number_format: str) -> str | None:
    """None for General, and for rare formats such as fractions."""
    sections = re.findall(rf"(?:{_LITERAL}|[^;])+", number_format) or [""]
    has_own_sign = value < 0 and len(sections) > 1
    match = _NUMBER_FORMAT.fullmatch(sections[1 if has_own_sign else 0])
    if not match or not value.is_finite() or re.search(r"\[[<>=]", number_format):
        return None
    before, after = (re.sub(_LITERAL, _literal, match[part]) for part in ("before", "after"))
    shift = 2 if "%" in re.sub(_LITERAL, "", match[0]) else 0
    size = abs(value).scaleb(shift - 3 * len(match["thousands"] + (match["more_thousands"] or "")))
    places = match["places"] or ""
    if match["exponent"]:
        figure = f"{float(size):.{len(places)}E}"
    else:
        rounded = size.quantize(Decimal(1).scaleb(-len(places)), context=_WIDE)
        whole, _, fraction = format(rounded, ",f" if "," in match["whole"] else "f").partition(".")
        fraction = fraction.rstrip("0").ljust(places.count("0"), "0")
        figure = whole.zfill(match["whole"].count("0")) + (f".{fraction}" if fraction else "")
    # A format may show a loss by its colour alone, which text can't.
    sign = "-" if value < 0 and not (has_own_sign and re.search("[-−(]", before + after)) else ""
    return f"{sign}{before.lstrip()}{figure}{after}".strip()


def _literal(match: re.Match[str]) -> str:
    """What a format's literal prints: quoted text, an escaped character or a currency. Padding and colours don't."""
    text = match[0]
    if text.startswith("[$"):
        return text[2:-1].partition("-")[0]
    return {'"': text[1:-1], "\\": text[1:]}.get(text[0], "")


def _date(value: datetime.datetime, number_format: str) -> str:
    """Month names are kept. A date in figures is year first, as its order on screen depends on the computer."""
    if "mmm" not in number_format.lower() or "h" in re.sub(_LITERAL, "", number_format.lower()):
        return value.date().isoformat()
    codes = {"yy": "%y", "yyyy": "%Y", "mmm": "%b", "mmmm": "%B", "dd": "%d", "ddd": "%a", "dddd": "%A"}
    codes["d"] = str(value.day)

    def part(match: re.Match[str]) -> str:
        return value.strftime(codes[code]) if (code := match[0].lower()) in codes else _literal(match)

    return _DATE_PART.sub(part, number_format.partition(";")[0]).strip()
