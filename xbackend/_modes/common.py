"""The lines that both modes' tables have. What an op gets follows from how it rounds.

A table starts by refusing every op that rounds more than once. Later lines, which are outer, bring ops back.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING, Any

from .._core.arguments import broadcast_shapes
from .._core.dtypes import COMPLEXES, FLOATS, HALVES, INEXACTS, INTEGERS, SINGLE, WIDE
from .._core.layer import Layer, Site
from .._core.op import Rounding, ops_that_round, ops_where
from .._core.replacements import by_parts, composed, is_tracked, missing, upcast
from .._transforms.gradient_rule import gradient_rule
from . import attention, pointwise, products, rope, sums

if TYPE_CHECKING:
    from .._backend import Backend


def arithmetic() -> Iterator[Layer]:
    """The refusal, then the ops that need only the four operations and sums."""
    safe = (Rounding.EXACT, Rounding.SPREADING, Rounding.ONCE)
    yield Layer(ops_where(lambda op: op.rounding not in safe), missing, INEXACTS)
    yield Layer(ops_that_round(Rounding.ALGEBRAIC, Rounding.SPREADING), composed, INEXACTS)

    yield Layer("divide", pointwise.ieee_divide, WIDE)
    yield Layer("divide", upcast, HALVES)
    yield Layer("_complex", pointwise.natively, FLOATS)
    yield Layer("_complex", gradient_rule, FLOATS, when=is_tracked)
    yield Layer("multiply", products.complex_product, COMPLEXES)
    yield Layer("divide", composed, COMPLEXES)
    yield Layer("divide", gradient_rule, COMPLEXES)
    yield Layer("square", gradient_rule, INEXACTS)
    yield Layer(("add", "subtract", "multiply", "where"), gradient_rule, INEXACTS, when=sums_a_gradient)
    yield Layer(
        ("divide", "remainder", "copysign", "maximum", "minimum"),
        gradient_rule,
        FLOATS,
        when=sums_a_gradient,
    )

    yield Layer("sum", sums.ordered_sum, WIDE)
    yield Layer("index_add", sums.ordered_index_add, WIDE)
    yield Layer(("sum", "index_add"), gradient_rule, WIDE)
    yield Layer(("sum", "index_add"), upcast, HALVES)
    yield Layer(("sum", "index_add"), by_parts, COMPLEXES)
    # The SPREADING ops' bodies come down to these.
    yield Layer(
        ("broadcast_to", "take", "take_along_axis", "max", "min"), gradient_rule, INEXACTS, when=is_tracked
    )


def functions(dtypes: tuple[str, ...], faster: list[Layer]) -> Iterator[Layer]:
    """The elementary functions in `dtypes`, and the ops that are made of them."""
    elementary, analytic = ops_that_round(Rounding.ELEMENTARY), ops_that_round(Rounding.ANALYTIC)
    complexes = [dtype for dtype in dtypes if dtype in COMPLEXES]
    yield Layer(elementary, pointwise.by_formula, SINGLE)
    yield Layer(
        "sqrt", pointwise.root_in_float64, SINGLE, ("cpu", "cuda"), probe=pointwise.rounds_roots_correctly
    )
    yield from faster
    # These two are exact only for real numbers.
    yield Layer(("abs", "sign"), missing, COMPLEXES)
    yield Layer((*elementary, "abs", "sign"), composed, complexes)
    yield Layer(analytic, composed, dtypes)
    yield Layer("erf", pointwise.erf, SINGLE)
    yield Layer("sigmoid", pointwise.sigmoid, [dtype for dtype in dtypes if dtype in WIDE])
    yield Layer("rope", rope.with_kept_waves, SINGLE, ("cpu",), when=rope.turns_halves_at_known_positions)
    yield Layer("rope", upcast, HALVES, ("cpu",))
    yield Layer(("attention", "_attention_with_options"), attention.in_blocks, dtypes)
    yield Layer(ops_where(lambda op: op.gradient, elementary + analytic), gradient_rule, dtypes)
    yield Layer(("abs", "sign"), gradient_rule, complexes)
    yield Layer(elementary, upcast, HALVES)


def matrix_products(b: Backend, faster: list[Layer]) -> Iterator[Layer]:
    for dtype in WIDE:
        yield from by_method(products.by_construction(b, dtype), dtype)
    yield Layer("_weigh_values", products.weigh_by_slices, SINGLE)
    yield Layer(("matmul", "linear"), upcast, HALVES)
    yield from faster
    yield Layer("_weigh_values", products.weigh_without_masked, WIDE)
    yield Layer("matmul", products.complex_product, COMPLEXES)
    yield Layer("linear", composed, COMPLEXES)
    yield Layer(("matmul", "bmm", "linear", "tensordot"), products.integer_product, INTEGERS)
    yield Layer("einsum", composed, INTEGERS)


def by_method(method: products.Method, dtype: str, **conditions: Any) -> Iterator[Layer]:
    yield Layer("matmul", partial(products.matmul, method), (dtype,), **conditions)
    yield Layer("linear", partial(products.linear, method), (dtype,), **conditions)


def sums_a_gradient(site: Site, *args: Any) -> bool:
    """Whether an operand that may need a gradient is broadcast."""
    if not is_tracked(site, *args):
        return False
    shape = broadcast_shapes(*[x.shape for x in args])
    return any(tuple(args[at].shape) != shape and site.b._is_tracked(args[at]) for at in site.op.operands)
