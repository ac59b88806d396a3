"""The suite's closed sets of names. As `Literal` types, a misspelt one is an error for mypy."""

import difflib
from collections.abc import Collection, Iterable
from typing import Literal, TypeVar, get_args

Check = Literal["correctness", "gradient", "invariance"]
Derivative = Literal["vjp", "jvp", "vjp-of-vjp", "jvp-of-jvp", "backward"]
# The smallest profile that has a case. "huge" ones need gigabytes, and a flag.
Profile = Literal["quick", "full", "huge"]
Status = Literal["pass", "differs", "unsupported", "error", "fail", "timeout", "crash"]
# How much a framework's fault matters, worst first.
Severity = Literal["serious", "edge", "documented"]
Route = Literal["native", "composed", "upcast", "host", "custom", "missing"]

# What an element's error is measured against:
#   exact        nothing: it must equal the rounded reference
#   rounded      half a unit in its last place, as IEEE 754 asks of + − ×
#   relative     its own size
#   conditioned  that, plus how far it moves when each input moves by one rounding
#   normwise     the largest such scale in its matrix, as for the results of LAPACK
Scale = Literal["exact", "rounded", "relative", "conditioned", "normwise"]

GeneratorName = Literal[
    "views",
    "lengths",
    "ranks",
    "long-axes",
    "broadcasting",
    "long-sums",
    "like-terms",
    "mixed-dtypes",
    "scalars",
    "integer-range",
    "vector-loops",
    "special-values",
    "signed-zeros",
    "magnitudes",
    "ties",
    "matrices",
    "other-derivatives",
    "many-rows",
    "tails",
    "infinite-cotangents",
    "partial",
    "bad-arguments",
    "state",
    "invariance",
]

CHECKS: tuple[Check, ...] = get_args(Check)
DERIVATIVES: tuple[Derivative, ...] = get_args(Derivative)
STATUSES: tuple[Status, ...] = get_args(Status)
SEVERITIES: tuple[Severity, ...] = get_args(Severity)
SCALES: tuple[Scale, ...] = get_args(Scale)

Name = TypeVar("Name")


def known(kind: str, names: Iterable[Name], valid: Collection[object]) -> tuple[Name, ...]:
    """`names`, once each is found in `valid`. Raises ValueError, with the nearest valid ones."""
    found = tuple(names)
    for name in found:
        if name not in valid:
            choices = list(map(str, valid))
            nearest = difflib.get_close_matches(str(name), choices, cutoff=0.4) or choices[:12]
            raise ValueError(f"unknown {kind} {name!r}; did you mean {', '.join(nearest)}?")
    return found
