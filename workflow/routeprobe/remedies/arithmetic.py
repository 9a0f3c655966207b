"""Work out a model's arithmetic exactly. The text is read by a small grammar, and is never run as code."""

import operator
import re
from fractions import Fraction
from typing import NamedTuple

MAX_LENGTH, MAX_DEPTH, MAX_DIGITS = 400, 20, 18
_LARGEST = 10**MAX_DIGITS
_COMPARISONS = {"<": operator.lt, ">": operator.gt, "<=": operator.le, ">=": operator.ge, "=": operator.eq}
_SPELLINGS = {"×": "*", "x": "*", "·": "*", "÷": "/", "−": "-", "–": "-", "≤": "<=", "≥": ">=", "==": "=", "≈": "="}
# A currency or percent sign is the unit of the chart's values, so `47% - 30%` is 17.
_TOKEN = re.compile(
    r"\s*(?:[$€£¥]?(?P<number>(?:[0-9]{1,3}(?:,[0-9]{3})+|[0-9]+)(?:\.[0-9]+)?|\.[0-9]+)%?"
    r"|(?P<sign>abs|[<>=]=|[-+*/()<>=×x·÷−–≤≥≈]))"
)


class NotArithmetic(ValueError):
    """The text is no expression, passes a limit, or has no value."""


class _Side(NamedTuple):
    value: Fraction
    literal: str | None
    """The number as it is written, where the side is no more than that."""


def evaluate(text: str) -> Fraction | bool:
    """Return the value of an expression with at least one operation, or the truth of a comparison of two.

    It may hold numbers, `+ - * /`, brackets and `abs(...)`. All else raises `NotArithmetic`.
    """
    if len(text) > MAX_LENGTH:
        raise NotArithmetic(f"it is longer than {MAX_LENGTH} characters")
    return _Parser(_tokens(text.strip())).whole()


def written(value: Fraction) -> str:
    """Return the number as an answer: in full if it ends within six decimals, and else rounded."""
    decimals = 6
    if (value * 10**decimals).denominator != 1:
        decimals = 2
        while abs(value) * 10**decimals < 100:
            decimals += 1
    whole, part = divmod(round(abs(value) * 10**decimals), 10**decimals)
    return f"{'-' * (value < 0)}{whole}.{part:0{decimals}}".rstrip("0").rstrip(".")


def _tokens(text: str) -> list[str]:
    tokens, place = [], 0
    while place < len(text):
        if (found := _TOKEN.match(text, place)) is None:
            raise NotArithmetic("it holds something else than numbers and arithmetic")
        number, place = (found["number"] or "").replace(",", ""), found.end()
        if len(number.replace(".", "")) > MAX_DIGITS:
            raise NotArithmetic(f"a number has more than {MAX_DIGITS} digits")
        tokens.append(number or _SPELLINGS.get(found["sign"], found["sign"]))
    return tokens


class _Parser:
    def __init__(self, tokens: list[str]) -> None:
        self._tokens, self._place, self._operations = [*tokens, ""], 0, 0

    def whole(self) -> Fraction | bool:
        left = self._side()
        sign = self._take(*_COMPARISONS)
        value = _compared(left, sign, self._side()) if sign else left.value
        if self._tokens[self._place]:
            raise NotArithmetic("more follows its end")
        if not (sign or self._operations):
            raise NotArithmetic("it has nothing to work out")
        return value

    def _side(self) -> _Side:
        before, value = self._operations, self._sum(0)
        last = self._tokens[self._place - 1]
        return _Side(value, last if self._operations == before and last != ")" else None)

    def _sum(self, depth: int) -> Fraction:
        value = self._product(depth)
        while sign := self._take("+", "-"):
            other = self._product(depth)
            value = self._result(value + other if sign == "+" else value - other)
        return value

    def _product(self, depth: int) -> Fraction:
        value = self._factor(depth)
        while sign := self._take("*", "/"):
            if (other := self._factor(depth)) == 0 and sign == "/":
                raise NotArithmetic("it divides by zero")
            value = self._result(value * other if sign == "*" else value / other)
        return value

    def _factor(self, depth: int) -> Fraction:
        if depth > MAX_DEPTH:
            raise NotArithmetic(f"it is nested more than {MAX_DEPTH} deep")
        if self._take("-"):
            return -self._factor(depth + 1)
        is_absolute = self._take("abs")
        if self._take("("):
            value = self._sum(depth + 1)
            if not self._take(")"):
                raise NotArithmetic("a bracket is not closed")
            return abs(value) if is_absolute else value
        if is_absolute or not (number := self._tokens[self._place])[-1:].isdigit():
            raise NotArithmetic("a number is missing")
        self._place += 1
        return Fraction(number)

    def _take(self, *signs: str) -> str:
        if (token := self._tokens[self._place]) not in signs:
            return ""
        self._place += 1
        return token

    def _result(self, value: Fraction) -> Fraction:
        if abs(value) >= _LARGEST or 0 < abs(value) * _LARGEST < 1:
            raise NotArithmetic(f"a result needs more than {MAX_DIGITS} digits")
        self._operations += 1
        return value


def _compared(left: _Side, sign: str, right: _Side) -> bool:
    """A stated number equals a result that rounds to it, as in `10 / 3 = 3.33`."""
    literals = [side.literal for side in (left, right) if side.literal]
    if sign == "=" and len(literals) == 1:
        return 2 * abs(left.value - right.value) * int(10 ** len(literals[0].partition(".")[2])) <= 1
    return bool(_COMPARISONS[sign](left.value, right.value))
