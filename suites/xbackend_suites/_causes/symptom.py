"""What came out and what is right, read back from a check's message: a result file keeps no more."""

import cmath
import re
from typing import NamedTuple

_WRONG_ELEMENT = re.compile(
    r"(?P<place>.+?) is (?P<got>\S+), expected (?P<expected>[^ ;]+)( for (?P<at>[^;]+))?;"
)
# Rounding in float32 stays well under this, and a wrong formula seldom does.
_SLIGHT = 1e-3


class WrongElement(NamedTuple):
    """The worst element of a result, as text. `at` are an elementwise op's operands there."""

    place: str
    got: str
    expected: str
    at: str | None

    @property
    def numbers(self) -> tuple[complex, complex]:
        """NaN for what is no number, such as True."""
        try:
            return complex(self.got), complex(self.expected)
        except ValueError:
            return cmath.nan, cmath.nan

    @property
    def gap(self) -> float:
        """Infinite where either is not finite."""
        got, expected = self.numbers
        return (
            abs(got / 2 - expected / 2) * 2 if cmath.isfinite(got) and cmath.isfinite(expected) else cmath.inf
        )

    @property
    def relative_gap(self) -> float:
        """Up to 2."""
        if self.gap in (0, cmath.inf):
            return min(self.gap, 2)
        return self.gap / 2 / max(abs(number / 2) for number in self.numbers)

    @property
    def is_slight(self) -> bool:
        return 0 < self.relative_gap < _SLIGHT


def wrong_element(message: str) -> WrongElement | None:
    found = _WRONG_ELEMENT.match(message)
    return WrongElement(found["place"], found["got"], found["expected"], found["at"]) if found else None
