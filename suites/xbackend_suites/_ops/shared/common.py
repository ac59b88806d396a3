"""Small helpers of several families."""

from typing import Any

import numpy as np

from ..._model.dtypes import NUMBERS, Array
from ..._model.inputs import given_indices
from ..._model.op import Function, Op, Sample, sample

NAN = np.nan
INF = np.inf


def exact_value(name: str, reference: Function, samples: dict[str, Sample], **fields: Any) -> Op:
    return Op(name, reference, samples, **{"scale": "exact", "differentiable": False, **fields})


def without_dtype(dtype: str, *args: Any, **kwargs: Any) -> Sample:
    """A call that names no dtype, and must give `dtype`."""
    return Sample(*args, **kwargs).only(dtype)


MANY_DIGITS = 0.1234567890123456
ROWS = {"b": 0, "m": 1}


def movement(name: str, reference: Function, samples: dict[str, Sample], **fields: Any) -> Op:
    return Op(name, reference, samples, scale="exact", **fields)


def out_of_range(call: Any, *, negative: int, convention: str | None = None) -> dict[str, Sample]:
    """For an axis of length 5. `convention` is for the negative index, where frameworks may accept it."""
    bad = {"past-the-end": 5, "far-out": 10**6, "negative-out": negative}
    samples = {name: call(given_indices([0, index])).raising("IndexError") for name, index in bad.items()}
    samples["negative-out"].having(convention=convention)
    return samples


def product(name: str, reference: Function, samples: dict[str, Sample], terms: Function, **fields: Any) -> Op:
    return Op(name, reference, samples, terms=terms, **{"dtypes": NUMBERS, "promotes": True, **fields})


def last_length(x: Array, *_: Any, **__: Any) -> int:
    return x.shape[-1]


MODEL_DTYPES = ("float32", "float16", "bfloat16")


def round_trip(name: str, call: Function) -> Op:
    """Each call must give its tensor back unchanged."""
    samples = {"plain": sample("bmn"), "0-d": sample("")}
    return Op(name, lambda x: x, samples, call=call, scale="exact", differentiable=False)
