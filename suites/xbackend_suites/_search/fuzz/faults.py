"""Sorting failed calls into distinct faults."""

import math
import re
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from ..._model.call import Call
from ..._model.concrete import ConcreteCall
from ..._model.dtypes import COMPLEX, HALVES, INEXACT, INTEGERS
from ..._model.vocabulary import Status

_SYMPTOMS = r"has shape|has dtype|changed in the call|elements change|other bits|results, expected"
_WITH_WORDS = ("error", "unsupported")
# Above this many elements, a tensor's size is taken to matter.
_LARGE = 32


class Finding(NamedTuple):
    status: Status
    message: str = ""

    @property
    def symptom(self) -> tuple[str, ...]:
        """What stays the same between calls that show one fault."""
        if self.status in _WITH_WORDS:
            words = re.sub(r"(?<=\w)\(.*?\):|\([^()]*\)|\[[^\[\]]*\]|\S*(\d|bool)\S*", "", self.message)
            return self.status, *re.findall(r"[A-Za-z_]+", words)[:12]
        return self.status, *re.findall(_SYMPTOMS, self.message)


@dataclass
class Fault:
    """`call` is shrunk, so each of its traits is one that the fault needs."""

    call: Call
    finding: Finding
    traits: frozenset[str]
    count: int = 1
    # Of the later draws that it explains.
    other_ops: set[str] = field(default_factory=set)

    def explains(self, finding: Finding, traits: frozenset[str]) -> bool:
        """An exception's words tell one cause from another; a wrong number doesn't."""
        alike = finding.symptom == self.finding.symptom
        return alike and (finding.status in _WITH_WORDS or self.traits <= traits)


def traits_of(call: Call) -> frozenset[str]:
    """Its ops and check, and each way in which it isn't the plainest call of them."""
    # The other derivatives are built on vjp.
    found: set[str] = {call.derivative, "vjp"} if call.check == "gradient" else {"value"}
    if call.state is not None:
        found.add(f"state={call.state}")
    found |= {
        call.op,
        *[step.op for step in call.steps],
        *[f"{name}=" for name in call.kwargs.keys() - {"axis"}],
    }
    with np.errstate(all="ignore"):
        concrete = ConcreteCall.draw(call)
    dtypes = {operand.dtype for operand in concrete.operands if not operand.source.auxiliary} or {call.dtype}
    found |= {_kind(dtype) for dtype in dtypes - {"float32"}}
    for operand, x in zip(concrete.operands, concrete.wide, strict=True):
        marks = {
            "view": operand.source.view is not None,
            "empty": not x.size,
            "large": math.prod(x.shape) > _LARGE,
            "not finite": operand.dtype in INEXACT and not np.isfinite(x).all(),
        }
        found |= {mark for mark, present in marks.items() if present}
    return frozenset(found)


def _kind(dtype: str) -> str:
    kinds = {"16 bits": HALVES, "complex": COMPLEX, "integer": INTEGERS}
    return next((kind for kind, dtypes in kinds.items() if dtype in dtypes), dtype)
