"""How an elementwise op is declared: a reference, its derivative and a domain."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ..._model.dtypes import ALL, NUMBERS, REALS, Array
from ..._model.fills import Fill, normal
from ..._model.inputs import Input, given
from ..._model.op import Function, Op, Sample
from .common import NAN
from .reasons import ANY_ZERO, ROUNDS_INTEGERS


def elementwise(
    name: str,
    reference: Function,
    slopes: Function | None = None,
    inputs: tuple[Fill, ...] = (normal,),
    more: Mapping[str, Sample] | None = None,
    **fields: Any,
) -> Op:
    samples = {"plain": Sample(*[Input("bmn", fill) for fill in inputs]), **(more or {})}
    defaults = {"scale": "relative", "differentiable": slopes is not None, "promotes": len(inputs) == 2}
    fields = {"dtypes": NUMBERS, "independent": {"b": 0}, **defaults, **fields}
    return Op(name, reference, samples, slopes=slopes, elementwise=True, **fields)


def _inexact(x: Any) -> Array:
    """A product with 1 would change the sign of a complex number's zero, and so its side of a branch cut."""
    return np.asarray(x) if np.iscomplexobj(x) else np.asarray(x) * 1.0


def floating(name: str, reference: Function, slopes: Function, *args: Any, **fields: Any) -> Op:
    """A function whose result is floating, whatever its operands."""
    fields.setdefault("dtypes", ALL)
    fields["without"] = ROUNDS_INTEGERS | fields.get("without", {})
    return elementwise(name, lambda *xs, **kw: reference(*map(_inexact, xs), **kw), slopes, *args, **fields)


def exact(name: str, reference: Function, slopes: Function | None = None, *args: Any, **fields: Any) -> Op:
    return elementwise(name, reference, slopes, *args, scale="exact", **fields)


def step(condition: Any, tie: Array) -> Array:
    return np.where(tie, NAN, condition * 1.0)


def kink(*operands: Any) -> dict[str, Sample]:
    return {"kink": Sample(*map(given, operands)).at_kink()}


PAIR = (normal, normal)
ORDERED: dict[str, Any] = {"dtypes": REALS, "kinked": True, "without": ANY_ZERO}
