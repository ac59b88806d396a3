"""What broke and what was fixed between two columns."""

from dataclasses import dataclass
from itertools import pairwise

from .._model.vocabulary import Status
from .._results import Column, is_worse
from .cross import mismatch
from .tally import RIGHT, SIDES

KINDS = ("broke", "fixed", "changed")


@dataclass(frozen=True)
class Change:
    case_id: str
    op: str
    side: str
    kind: str
    old: Status
    new: Status
    message: str


@dataclass(frozen=True)
class Diff:
    old: Column
    new: Column
    changes: list[Change]
    shared: int

    @property
    def caveat(self) -> str | None:
        return mismatch(self.old, self.new)

    def of(self, side: str, kind: str) -> list[Change]:
        return [change for change in self.changes if change.side == side and change.kind == kind]


def classify(old: Status, new: Status) -> str | None:
    """A case is fixed only once it is right: a crash that became a wrong answer has merely changed."""
    if old == new:
        return None
    if is_worse(new, old):
        return "broke"
    return "fixed" if new in RIGHT else "changed"


def diff_columns(old: Column, new: Column) -> Diff:
    shared = [case_id for case_id in new.cases if case_id in old.cases]
    changes = []
    for side, prefix in SIDES.items():
        for case_id in shared:
            before, after = old.cases[case_id], new.cases[case_id]
            statuses = before[prefix + "status"], after[prefix + "status"]
            if kind := classify(*statuses):
                message = (before if kind == "fixed" else after)[prefix + "message"] or ""
                changes.append(Change(case_id, after["op"], side, kind, *statuses, message))
    return Diff(old, new, changes, len(shared))


def release_steps(columns: list[Column]) -> list[tuple[int, int]]:
    """Each column and the next release of its backend on its platform, on the same chip if possible."""
    lines: dict[tuple[str, str], dict[str, list[int]]] = {}
    for index, column in enumerate(columns):
        releases = lines.setdefault((column.header["backend"], column.header["platform"]), {})
        releases.setdefault(column.header["version"], []).append(index)

    def distance(old: int, new: int) -> tuple[bool, bool]:
        other_chip = columns[old].header["chip"] != columns[new].header["chip"]
        return mismatch(columns[old], columns[new]) is not None, other_chip

    return [
        (old, min((distance(old, new), new) for new in newer)[1])
        for releases in lines.values()
        for older, newer in pairwise(releases.values())
        for old in older
    ]
