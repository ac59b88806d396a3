"""How an op on matrices is declared, and the samples that such ops share."""

from typing import Any

import numpy as np

from ..._checks.bounds import lapack_terms
from ..._model.dtypes import INEXACT, Array
from ..._model.fills import Draw, as_fill, well_conditioned, with_entries
from ..._model.inputs import Input, given
from ..._model.op import Function, Op, Sample, sample
from ..shared.common import INF, NAN

# The longest side for an op whose reference takes milliseconds at 64, of which a gradient needs hundreds.
DEAR = 24
WIDE = ("float32", "float64", "complex64")


def matrix_op(name: str, reference: Function, samples: dict[str, Sample], **more: Any) -> Op:
    defaults = {"scale": "normwise", "independent": {"b": 0}, "nonempty": "mnk", "longest": 65}
    return Op(name, reference, samples, dtypes=INEXACT, terms=_terms, **{**defaults, **more})


def _terms(a: Array, *_: Any, **__: Any) -> float:
    return lapack_terms(max(a.shape[-2:]))


def svdvals(a: Array) -> Array:
    return np.linalg.svd(a, compute_uv=False)


@as_fill
def rank_two(draw: Draw) -> Array:
    """Small integers, so that it is singular in every dtype and not just nearly."""
    *batch, rows, columns = draw.shape
    left, right = draw.rng.integers(-2, 3, (*batch, rows, 2)), draw.rng.integers(-2, 3, (*batch, 2, columns))
    left[..., :2, :], right[..., :2] = 3 * np.eye(2), 3 * np.eye(2)
    return left @ right


def general(shape: Any) -> Input:
    return Input(shape, well_conditioned)


def not_finite(fill: Any, *rest: Any, below_diagonal: bool = False, **kwargs: Any) -> dict[str, Sample]:
    """Large enough that LAPACK gives up, where on a small matrix it loops for ever."""
    bad = {"with-nan": NAN, "with-inf": INF}
    return {
        name: sample(
            Input((40, 40), with_entries(fill, [1, 1, value] if below_diagonal else [value])), *rest, **kwargs
        )
        .raising("LinAlgError")
        .having(profile="full")
        for name, value in bad.items()
    }


def degenerate(**kwargs: Any) -> dict[str, Sample]:
    return {
        "rank-deficient": sample(Input("bnk", rank_two), **kwargs).only(*WIDE).value_only(),
        "zero": sample(given(np.zeros((2, 4, 3))), **kwargs).only("float32").value_only(),
        "all-ones": sample(given(np.ones((9, 9))), **kwargs).only(*WIDE).value_only(),
        "no-rows": sample("b0n", **kwargs).only("float32").value_only(),
        "no-columns": sample("bn0", **kwargs).only("float32").value_only(),
    }


def three_shapes(**kwargs: Any) -> dict[str, Sample]:
    return {name: sample(general(shape), **kwargs) for name, shape in SHAPES.items()}


SHAPES = {"tall": "bnm", "wide": "bmn", "square": "bkk"}
NOT_SQUARE = {"not-square": sample("mn").raising("ValueError")}
EMPTY = {"order-0": sample("b00").only("float32").value_only()}
