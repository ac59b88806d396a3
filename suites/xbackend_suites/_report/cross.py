"""Cross-comparison: do two columns give the same outputs, and where not, which does the reference support?"""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import combinations
from typing import Any, NamedTuple

from .._model.digest import compare, is_within_tolerance
from .._results import Column
from .tally import FAULTS, SIDES, CaseLine

# A column that raised has no output. A stranger's output may be malformed.
VERDICTS = ("same bits", "agree", "disagree", "no output", "unreadable")
SUPPORTS = ("left", "right", "both", "neither")
_VERDICT_LETTERS = {"same bits": "s", "agree": "a", "no output": "x", "unreadable": "x", None: "."}


@dataclass
class Verdicts:
    """One side of a pair: a verdict for each case that both ran, and `SUPPORTS` for each disagreement."""

    by_case: dict[str, str] = field(default_factory=dict)
    supports: dict[str, str] = field(default_factory=dict)
    both_wrong: set[str] = field(default_factory=set)
    """Those of the cases with the same bits, or that agree, in which both sides fail."""

    def counts(self) -> Counter[str]:
        return Counter(self.by_case.values())

    def letters(self, case_ids: Iterable[str]) -> str:
        """A letter a case. A disagreement has the capital of the side that the reference supports."""
        return "".join(
            self.supports[case_id][0].upper()
            if case_id in self.supports
            else _VERDICT_LETTERS[self.by_case.get(case_id)]
            for case_id in case_ids
        )


@dataclass(frozen=True)
class Pair:
    """Two columns, by index. `refusal` says why they were not compared."""

    left: int
    right: int
    refusal: str | None
    sides: dict[str, Verdicts]


class _Outcome(NamedTuple):
    status: str
    output: Any


def mismatch(left: Column, right: Column) -> str | None:
    """Why the same case id may mean different inputs in these two columns."""
    reasons = [
        f"different {label} ({left.header[key]} and {right.header[key]})"
        for key, label in (("suite_version", "suite versions"), ("seed", "seeds"))
        if str(left.header[key]) != str(right.header[key])
    ]
    return "; ".join(reasons) or None


def cross_compare(columns: list[Column], case_ids: list[str]) -> list[Pair]:
    pairs = [
        Pair(left, right, mismatch(columns[left], columns[right]), {side: Verdicts() for side in SIDES})
        for left, right in combinations(range(len(columns)), 2)
    ]
    comparable = [pair for pair in pairs if pair.refusal is None]
    for case_id in case_ids if comparable else ():
        _compare_case(case_id, [column.cases.get(case_id) for column in columns], comparable)
    return pairs


def _compare_case(case_id: str, results: list[CaseLine | None], pairs: list[Pair]) -> None:
    # Most of a case's outputs repeat, so each two distinct ones are compared once.
    distinct: list[Any] = []
    known: dict[tuple[int, int], str] = {}
    for side, prefix in SIDES.items():
        ran = {at: _Outcome(r[prefix + "status"], r[prefix + "output"]) for at, r in enumerate(results) if r}
        slots = {at: _intern(outcome.output, distinct) for at, outcome in ran.items()}
        for pair in pairs:
            left, right = slots.get(pair.left), slots.get(pair.right)
            if left is None or right is None:
                continue
            verdict = known.get((left, right))
            if verdict is None:
                verdict = known[left, right] = _verdict(distinct[left], distinct[right])
            wrong = (ran[pair.left].status in FAULTS) + (ran[pair.right].status in FAULTS)
            # A digest says nothing of a wrong dtype, and little of an error just over the bound.
            verdict = "disagree" if verdict == "agree" and wrong == 1 else verdict
            pair.sides[side].by_case[case_id] = verdict
            if verdict == "disagree":
                pair.sides[side].supports[case_id] = _side_that_is_right(ran[pair.left], ran[pair.right])
            elif wrong == 2 and verdict in ("same bits", "agree"):
                pair.sides[side].both_wrong.add(case_id)


def _intern(output: Any, distinct: list[Any]) -> int:
    try:
        return distinct.index(output)
    except ValueError:
        distinct.append(output)
        return len(distinct) - 1


def _verdict(left: Any, right: Any) -> str:
    if left is None or right is None:
        return "no output"
    try:
        return compare(left, right)
    except ValueError:
        return "unreadable"


def _side_that_is_right(left: _Outcome, right: _Outcome) -> str:
    # Beside a pass, "differs" is another convention. Else it is right if its values are the reference's.
    for is_right in (lambda side: side.status == "pass", _differs_only_in_form):
        if is_right(left) or is_right(right):
            return "both" if is_right(left) and is_right(right) else "left" if is_right(left) else "right"
    return "neither"


def _differs_only_in_form(outcome: _Outcome) -> bool:
    return outcome.status == "differs" and is_within_tolerance(outcome.output)
