"""Which cases a run covers."""

import hashlib
import json
import re
from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path

from .._cases import catalog, saved
from .._cases.user_ops import cases_of
from .._model.call import Call
from .._model.case import custom_cases
from .._model.errors import UsageError
from .._model.names import is_object_name, require_known
from .._model.user_op import custom_op
from .._ops import OPS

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
    calls: tuple[Path, ...] = ()
    huge: bool = False
    shard: tuple[int, int] | None = None

    def filters(self) -> dict[str, list[str] | bool]:
        """What sets this apart from the whole profile, as the result file records it."""
        given: dict[str, list[str] | bool] = {
            name: sorted(set(values)) for name in (*_FILTERS, "cases") if (values := getattr(self, name))
        }
        if self.calls:
            given["calls"] = self._fingerprints
        return given | ({"huge": True} if self.huge else {})

    @cached_property
    def _fingerprints(self) -> list[str]:
        return sorted(set(map(saved.fingerprint, self.calls)))

    @property
    def _from_catalog(self) -> bool:
        return not (self.cases or self.calls)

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

    def resolve(self) -> list[Call]:
        """The selected cases, in the suite's order. A name that no case has is a UsageError."""
        chosen = self._candidates()
        wanted = {name: set(values) for name in _FILTERS if (values := getattr(self, name))}
        if self.op:
            wanted["op"] = {custom_op(name).name if is_object_name(name) else name for name in self.op}
        for name, values in wanted.items():
            if not values <= _values(chosen, name):
                require_known(
                    name, values, _values(self._everything() if self._from_catalog else chosen, name)
                )
        for name, values in wanted.items():
            chosen = [case for case in chosen if getattr(case, _FILTERS[name]) in values]
        if self.shard:
            # Split before looking at what is installed, so that all machines split alike.
            index, count = self.shard
            chosen = chosen[index - 1 :: count]
        return [case for case in chosen if all(find_spec(name) for name in case.requires)]

    def _candidates(self) -> list[Call]:
        if not self._from_catalog:
            return self._user_calls()
        # An id names its case, whichever profile has it.
        profile, huge = ("full", True) if self.case else (self.profile, self.huge)
        own = catalog.matching(self._calls_of_user_ops(), None, None, None, profile, huge)
        ops = [name for name in self.op if not is_object_name(name)]
        if own and not ops:
            return _with_distinct_ids(own)
        ops += map(_op_of, self.case)
        ops = ops if set(ops) <= OPS.keys() else []
        return _with_distinct_ids([*catalog.calls(ops, profile=profile, huge=huge), *own])

    def _calls_of_user_ops(self) -> list[Call]:
        names = filter(is_object_name, dict.fromkeys(self.op))
        return [replace(case, custom=name) for name in names for case in cases_of(custom_op(name))]

    def _everything(self) -> list[Call]:
        return [*catalog.calls(profile="full", huge=True), *self._calls_of_user_ops()]

    def _user_calls(self) -> list[Call]:
        calls: list[Call] = [
            case for name in dict.fromkeys(self.cases) for case in custom_cases(name).values()
        ]
        calls += [call for folder in dict.fromkeys(self.calls) for call in saved.load_calls(folder)]
        return _with_distinct_ids(calls)


def parse_shard(text: str) -> tuple[int, int]:
    match = re.fullmatch(r"(\d+)/(\d+)", text)
    if not match or not 1 <= int(match[1]) <= int(match[2]):
        raise UsageError(f"--shard takes K/N with K from 1 to N, such as 2/4, not {text!r}")
    return int(match[1]), int(match[2])


def _op_of(case_id: str) -> str:
    return case_id.partition("/")[0]


def _with_distinct_ids(calls: list[Call]) -> list[Call]:
    if repeated := [name for name, count in Counter(call.id for call in calls).items() if count > 1]:
        raise UsageError(f"more than one case has the id {repeated[0]!r}; give one another name")
    return calls


def _values(cases: list[Call], name: str) -> set[str]:
    return {getattr(case, _FILTERS[name]) for case in cases} - {None}
