"""`+invariant`: a sample's bits don't depend on its batch. Native kernels serve where a probe allows."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any

from .._core.dtypes import FLOATS, HALVES, INEXACTS, SINGLE, WIDE
from .._core.layer import Layer
from .._core.op import Rounding, ops_that_round, ops_where
from .._core.replacements import composed
from . import bfloat16_linear, common, pointwise, products
from .matrices import one_at_a_time
from .padded import PaddedProduct

if TYPE_CHECKING:
    from .._backend import Backend


def invariant(b: Backend) -> list[Layer]:
    return [
        *common.arithmetic(),
        *common.functions(INEXACTS, _probed_functions(b)),
        *common.matrix_products(b, _probed_products(b)),
        Layer(ops_that_round(Rounding.ELIMINATION, Rounding.ITERATION), one_at_a_time, INEXACTS),
        Layer(
            ("sigmoid", "silu", "gelu"),
            pointwise.natively,
            FLOATS,
            devices=("cuda",),
            probe=partial(pointwise.is_uniform, pointwise.natively),
        ),
        *b._invariant_layers(),
    ]


def _probed_functions(b: Backend) -> list[Layer]:
    functions = ops_that_round(Rounding.ELEMENTARY)
    unary = ops_where(lambda op: len(op.operands) == 1, functions)
    methods = [(functions, pointwise.spaced_out), (unary, pointwise.natively)]
    if not b._threads():  # a pool of threads would cut the padded tensor anywhere
        methods.insert(0, (functions, pointwise.padded_out))
    return [
        Layer(names, method, WIDE, devices=("cpu", "cuda"), probe=partial(pointwise.is_uniform, method))
        for names, method in methods
    ]


def _probed_products(b: Backend) -> list[Layer]:
    layers: list[Layer] = []
    for dtype in WIDE:
        padded = PaddedProduct(b._in_mode(None), dtype)
        conditions: dict[str, Any] = {"devices": ("cpu",), "probe": padded.is_sound}
        layers += [
            *common.by_method(padded, dtype, **conditions),
            Layer("_weigh_values", composed, (dtype,), **conditions),
        ]
    whole = bfloat16_linear.WholeSums(b._in_mode(None))
    layers.append(
        Layer("linear", partial(bfloat16_linear.linear, whole), "bfloat16", "cpu", when=whole.has_a_reference)
    )
    if (kernel := b._invariant_matmul()) is not None:
        layers += [
            Layer("matmul", partial(products.device_matmul, kernel), HALVES + SINGLE),
            Layer("linear", partial(products.device_linear, kernel), HALVES + SINGLE),
            Layer("_weigh_values", composed, SINGLE),
        ]
    return layers
