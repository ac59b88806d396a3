"""What judging a call, or its gradient, comes to."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import xbackend as xb

from .._checks import bounds
from .._checks.compare import Outcome
from .._model.dtypes import Array
from .sampling import Sample

_ELEMENT = re.compile(r"(result|gradient (\d+))\[([\d, ]+)\]")


class Unjudged(Exception):
    """Its text says why, as in "its inputs hold NaN or inf"."""


class Verdict(NamedTuple):
    outcome: Outcome
    is_whole: bool
    # A gradient, if it was a finite call's and isn't finite itself.
    not_finite: Array | None = None


RIGHT = Outcome("pass")


def with_product_dtype(outcome: Outcome, call: xb.ObservedCall, terms: float) -> Outcome:
    """Where the program allows TF32, that is the precision to which a product is held."""
    if outcome.status != "fail" or not (call.product_dtype and outcome.error):
        return outcome
    error = outcome.error * bounds.precision("float32", terms) / bounds.precision(call.product_dtype, terms)
    return RIGHT if error <= (outcome.bound or 0) else outcome._replace(error=float(f"{error:.3g}"))


def in_the_whole(outcome: Outcome, sample: Sample, shapes: Sequence[tuple[int, ...]]) -> Outcome:
    """With the position that its message names counted in the whole tensor. The result's shape is last."""
    if outcome.status != "fail" or sample.is_whole:
        return outcome

    def whole(found: re.Match[str]) -> str:
        slot = None if found[2] is None else int(found[2])
        index = sample.index(shapes[-1 if slot is None else slot], slot)
        pairs = zip(map(int, found[3].split(",")), index, strict=True)
        return f"{found[1]}[{', '.join(str(at if among is None else among[at]) for at, among in pairs)}]"

    return outcome._replace(message=f"{_ELEMENT.sub(whole, outcome.message, 1)} in a sample")
