"""What each op does under `+invariant` and `+reproducible`.

The table starts by refusing every op that rounds. Later lines, which are outer, bring ops back.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING, Any

from .._core.arguments import broadcast_shapes
from .._core.dtypes import COMPLEXES, FLOATS, HALVES, INEXACTS, INTEGERS
from .._core.layer import Layer, Site, by_parts, composed, missing, upcast
from .._core.nests import tree_map
from .._core.op import DECLARED, Tensor
from .._core.probe import probing
from .._rules import gradient_rule
from . import pointwise, products, sums
from .matrices import one_at_a_time
from .padded import PaddedProduct

if TYPE_CHECKING:
    from .._backend import Backend

SINGLE, DOUBLE = ("float32",), ("float64",)
WIDE = SINGLE + DOUBLE

# IEEE 754 fixes their results, or they are made on the host.
_DETERMINED = (
    "add subtract multiply divide remainder round copysign _complex broadcast_arrays "
    "full zeros ones empty eye normal uniform"
)
# Their composed forms call nothing but arithmetic, sums, products and exact ops.
_ALGEBRAIC = (
    "floor_divide square reciprocal mean var prod cumulative_sum cumulative_prod diff trace dropout "
    "bmm tensordot vecdot einsum outer cross conv2d arange linspace"
)
_ANALYTIC = (
    "std logaddexp logsumexp sigmoid silu gelu softmax log_softmax rms_norm layer_norm cross_entropy rope "
    "attention _weigh_values categorical vector_norm matrix_norm matrix_power"
)
# Exact, but their native gradients add in an order of their own.
_SPREADING = "repeat tile meshgrid broadcast_arrays embedding sort top_k clip"
_FUNCTIONS = " ".join(pointwise.FORMULAS)
_ELIMINATIONS = "qr cholesky solve solve_triangular inv det slogdet"
_ITERATIONS = "svd svdvals eigh eigvalsh pinv"


def invariant(b: Backend) -> list[Layer]:
    return [
        *_shared(),
        *_functions(INEXACTS, _probed_functions(b)),
        *_products(b, _probed_products(b)),
        Layer(f"{_ELIMINATIONS} {_ITERATIONS} _lu matrix_rank", one_at_a_time, INEXACTS),
    ]


def reproducible(b: Backend) -> list[Layer]:
    covered = (*HALVES, "float32", "complex64")
    misrounds = probing(b, partial(pointwise.misrounds, b._in_mode(None)))
    return [
        *_shared(),
        *_functions(covered, []),
        *_products(b, []),
        Layer(f"{_ELIMINATIONS} _lu", composed, covered),
        Layer(_ELIMINATIONS, gradient_rule, covered),
        # Frameworks differ in these gradients' formulas, and in how they share one out at a tie.
        Layer("divide remainder copysign abs relu maximum minimum", gradient_rule, FLOATS),
        Layer("maximum minimum max min relu", _without_negative_zero, FLOATS),
        Layer(f"{_ALGEBRAIC} {_ANALYTIC}", _one_gradient_each, INEXACTS),
        Layer("backward vjp", _gradients_without_negative_zero),
        # The contract leaves open what `empty` holds, which zero stands for both, and the order of NaNs.
        Layer("empty empty_like", composed),
        Layer("unique_all unique_counts unique_inverse unique_values", composed, INEXACTS),
        Layer(
            f"add subtract multiply divide sum matmul linear {_FUNCTIONS}",
            missing,
            INEXACTS,
            probe=lambda _: misrounds(),
        ),
    ]


def _shared() -> Iterator[Layer]:
    rounding = [
        name for name, op in DECLARED.items() if not (op.exact or op.utility or name in _DETERMINED.split())
    ]
    yield Layer(" ".join(rounding), missing, INEXACTS)
    yield Layer(f"{_ALGEBRAIC} {_SPREADING}", composed, INEXACTS)

    yield Layer("divide", pointwise.ieee_divide, WIDE)
    yield Layer("divide", upcast, HALVES)
    yield Layer("_complex", pointwise.natively, FLOATS)
    yield Layer("_complex", gradient_rule, FLOATS, when=_is_tracked)
    yield Layer("multiply", products.complex_product, COMPLEXES)
    yield Layer("divide", composed, COMPLEXES)
    yield Layer("divide", gradient_rule, COMPLEXES)
    yield Layer("square", gradient_rule, INEXACTS)
    yield Layer("add subtract multiply where", gradient_rule, INEXACTS, when=_sums_a_gradient)
    yield Layer("divide remainder copysign maximum minimum", gradient_rule, FLOATS, when=_sums_a_gradient)

    yield Layer("sum", sums.ordered_sum, WIDE)
    yield Layer("index_add", sums.ordered_index_add, WIDE)
    yield Layer("sum index_add", gradient_rule, WIDE)
    yield Layer("sum index_add", upcast, HALVES)
    yield Layer("sum index_add", by_parts, COMPLEXES)
    yield Layer("broadcast_to take take_along_axis max min", gradient_rule, INEXACTS, when=_is_tracked)


def _functions(dtypes: tuple[str, ...], faster: list[Layer]) -> Iterator[Layer]:
    """The elementary functions in `dtypes`, and the ops that are made of them."""
    complexes = [dtype for dtype in dtypes if dtype in COMPLEXES]
    yield Layer(_FUNCTIONS, pointwise.by_formula, SINGLE)
    yield from faster
    yield Layer("abs sign", missing, COMPLEXES)
    yield Layer(f"{_FUNCTIONS} abs sign", composed, complexes)
    yield Layer(_ANALYTIC, composed, dtypes)
    yield Layer(_FUNCTIONS, _rule_if_tracked, dtypes)
    yield Layer("logaddexp logsumexp sigmoid silu gelu softmax log_softmax", _rule_if_tracked, dtypes)
    yield Layer("abs sign", gradient_rule, complexes)
    yield Layer(_FUNCTIONS, upcast, HALVES)


def _probed_functions(b: Backend) -> list[Layer]:
    unary = " ".join(name for name in pointwise.FORMULAS if len(DECLARED[name].operands) == 1)
    methods = [(_FUNCTIONS, pointwise.spaced_out), (unary, pointwise.natively)]
    if not b._threads():  # a pool of threads would cut the padded tensor anywhere
        methods.insert(0, (_FUNCTIONS, pointwise.padded_out))
    return [
        Layer(
            names,
            method,
            WIDE,
            devices=("cpu", "cuda"),
            probe=probing(b, partial(pointwise.is_uniform, method)),
        )
        for names, method in methods
    ]


def _products(b: Backend, faster: list[Layer]) -> Iterator[Layer]:
    for dtype in WIDE:
        yield from _by_method(products.by_construction(b, dtype), dtype)
    yield Layer("_weigh_values", products.weigh_by_slices, SINGLE)
    yield Layer("matmul linear", upcast, HALVES)
    yield from faster
    yield Layer("_weigh_values", products.weigh_without_masked, WIDE)
    yield Layer("matmul", products.complex_product, COMPLEXES)
    yield Layer("linear", composed, COMPLEXES)
    yield Layer("matmul bmm linear tensordot", products.integer_product, INTEGERS)
    yield Layer("einsum", composed, INTEGERS)


def _by_method(method: products.Method, dtype: str, **conditions: Any) -> Iterator[Layer]:
    yield Layer("matmul", partial(products.matmul, method), (dtype,), route="composed", **conditions)
    yield Layer("linear", partial(products.linear, method), (dtype,), route="composed", **conditions)


def _probed_products(b: Backend) -> list[Layer]:
    layers: list[Layer] = []
    for dtype in WIDE:
        padded = PaddedProduct(b._in_mode(None), dtype)
        conditions: dict[str, Any] = {"devices": ("cpu",), "probe": padded.is_sound}
        layers += [
            *_by_method(padded, dtype, **conditions),
            Layer("_weigh_values", composed, (dtype,), **conditions),
        ]
    if (kernel := b._invariant_matmul()) is not None:
        layers += [
            Layer("matmul", partial(products.device_matmul, kernel), HALVES + SINGLE, route="custom"),
            Layer("linear", partial(products.device_linear, kernel), HALVES + SINGLE, route="custom"),
            Layer("_weigh_values", composed, SINGLE),
        ]
    return layers


def _rule_if_tracked(site: Site, *args: Any) -> Any:
    """`gradient_rule`, which here leaves the route to what lies below."""
    return gradient_rule(site, *args) if _is_tracked(site, *args) else site.inner(*args)


def _is_tracked(site: Site, *args: Any) -> bool:
    return any(site.b._is_tracked(args[at]) for at in site.op.operands)


def _sums_a_gradient(site: Site, *args: Any) -> bool:
    """Whether an operand that may need a gradient is broadcast."""
    shape = broadcast_shapes(*[x.shape for x in args])
    return any(tuple(args[at].shape) != shape and site.b._is_tracked(args[at]) for at in site.op.operands)


def _without_negative_zero(site: Site, *args: Any) -> Tensor:
    """Which of two equal zeros is the larger is up to the kernel."""
    return site.b._in_mode(None).add(site.inner(*args), 0.0)


def _gradients_without_negative_zero(site: Site, *args: Any) -> Any:
    """One framework copies a gradient where another adds it to zeros, or multiplies it by a mask."""
    b = site.b._in_mode(None)
    out, grads = site.inner(*args)
    return out, tree_map(lambda x: b.add(x, 0.0) if b.is_tensor(x) else x, grads)


def _one_gradient_each(site: Site, *args: Any) -> Any:
    """The op on views of its own, so that each operand gets one gradient from it, however often it is read.

    Frameworks add a tensor's gradients in different orders, which shows from three of them on.
    """
    b = site.b

    def view(x: Any) -> Any:
        return b._view(x) if b.is_tensor(x) and b._is_tracked(x) else x

    return site.inner(*[view(arg) if at in site.op.operands else arg for at, arg in enumerate(args)])
