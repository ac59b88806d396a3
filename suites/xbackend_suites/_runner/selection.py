"""Which cases a run covers."""

import hashlib
import json
import re
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import lru_cache
from importlib.util import find_spec
from typing import Any

from .._cases import catalog
from .._model.case import Case
from .._model.errors import UsageError
from .._model.names import import_object, require_known
from .._ops import declarations

# Each filter's name on the command line, and the attribute of a case that it looks at.
_FILTERS = {"op": "op", "dtype": "dtype", "check": "check", "workload": "workload", "case": "id"}


@dataclass(frozen=True)
class Selection:
    profile: str = "quick"
    op: tuple[str, ...] = ()
    dtype: tuple[str, ...] = ()
    check: tuple[str, ...] = ()
    workload: tuple[str, ...] = ()
    case: tuple[str, ...] = ()
    cases: tuple[str, ...] = ()
    huge: bool = False
    shard: tuple[int, int] | None = None

    def filters(self) -> dict[str, list[str] | bool]:
        """What sets this apart from the whole profile, as the result file records it."""
        given: dict[str, list[str] | bool] = {
            name: sorted(set(values)) for name in (*_FILTERS, "cases") if (values := getattr(self, name))
        }
        return given | ({"huge": True} if self.huge else {})

    def label(self) -> str:
        """A part of a file's name that no other selection shares."""
        parts = [self.profile]
        if filters := self.filters():
            text = json.dumps(filters)
            words = "-".join(re.findall(r"[A-Za-z0-9]+", text.replace(": true", "")))
            parts.append(f"{words[:40].rstrip('-')}-{hashlib.sha256(text.encode()).hexdigest()[:8]}")
        if self.shard:
            parts.append("shard{}of{}".format(*self.shard))
        return "_".join(parts)

    def resolve(self) -> list[Case]:
        """The selected cases, in the suite's order. A name that no case has is a UsageError."""
        chosen = self._candidates()
        wanted = {name: set(values) for name in _FILTERS if (values := getattr(self, name))}
        for name, values in wanted.items():
            if not values <= _values(chosen, name):
                require_known(name, values, _values(chosen if self.cases else _everything(), name))
        for name, values in wanted.items():
            chosen = [case for case in chosen if getattr(case, _FILTERS[name]) in values]
        if self.shard:
            # Split before looking at what is installed, so that all machines split alike.
            index, count = self.shard
            chosen = chosen[index - 1 :: count]
        return [case for case in chosen if all(find_spec(name) for name in case.requires)]

    def finder(self) -> Callable[[str], Case]:
        """Looks a selected case up by its id. It generates one op at a time, to keep restarts cheap."""
        if self.cases:
            return {case.id: case for case in self.resolve()}.__getitem__
        return lambda case_id: _cases_by_id(_op_of(case_id))[case_id]

    def _candidates(self) -> list[Case]:
        if self.cases:
            return _user_cases(self.cases)
        ops = [*self.op, *map(_op_of, self.case)]
        ops = ops if set(ops) <= declarations().keys() else []
        if self.case:  # an id names its case, whichever profile has it
            return catalog.cases(ops, profile="full", huge=True)
        return catalog.cases(ops, profile=self.profile, huge=self.huge)


def parse_shard(text: str) -> tuple[int, int]:
    match = re.fullmatch(r"(\d+)/(\d+)", text)
    if not match or not 1 <= int(match[1]) <= int(match[2]):
        raise UsageError(f"--shard takes K/N with K from 1 to N, such as 2/4, not {text!r}")
    return int(match[1]), int(match[2])


def _op_of(case_id: str) -> str:
    return case_id.partition("/")[0]


@lru_cache(maxsize=1)
def _cases_by_id(op: str) -> dict[str, Case]:
    return {case.id: case for case in catalog.cases(op, profile="full", huge=True)}


def _everything() -> list[Case]:
    return catalog.cases(profile="full", huge=True)


def _values(cases: list[Case], name: str) -> set[str]:
    return {getattr(case, _FILTERS[name]) for case in cases} - {None}


def _user_cases(specs: tuple[str, ...]) -> list[Case]:
    cases = [case for spec in dict.fromkeys(specs) for case in _cases_in(spec)]
    repeated = [name for name, count in Counter(case.id for case in cases).items() if count > 1]
    if repeated:
        raise UsageError(f"--cases gives more than one case with the id {repeated[0]!r}")
    return cases


def _cases_in(spec: str) -> list[Case]:
    found = import_object(spec)
    cases: list[Any] = list(found) if isinstance(found, Iterable) else [found]
    for case in cases:
        if not isinstance(case, Case):
            raise UsageError(
                f"--cases {spec} must be an xbackend_suites.Case or a list of them; "
                f"found a {type(case).__name__}"
            )
    return cases
