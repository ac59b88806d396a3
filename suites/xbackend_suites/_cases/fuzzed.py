"""A small case of each kind of fault that the fuzzer has found in an adapter."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

import xbackend as xb

from .._checks.state import compiler_of
from .._model.call import Call
from .._model.fills import constant, ids, nonzero, scaled, well_conditioned
from .._model.inputs import Input, given, indices
from .._model.op import register
from .._model.views import Strides
from .._ops import OPS

_GRADIENT: dict[str, Any] = {"check": "gradient"}
_SECOND_ORDER: dict[str, Any] = {"check": "gradient", "derivative": "vjp-of-vjp"}


def _near_overflow() -> Iterator[Call]:
    """A cotangent above 1 overflows if it meets the operand before the slope does."""
    options = {"name": "near-overflow", "cotangent": Input((), constant(2)), **_GRADIENT}
    yield Call("silu", [given([3e38, -3e38])], **options)
    yield Call("hypot", [given([4.0, 3e38]), given([-3e38, 0.5])], **options)
    for dtype in ("float32", "bfloat16"):
        yield Call("exp", [given([87.5, 88.5, 89.0])], name="last-binade", dtype=dtype)
    yield Call("gelu", [given([1.0, 3.3e38])], name="last-binade")
    apart = [given([194.0, 0.5]), given([1.0, 1.0])]
    yield Call("logaddexp", apart, name="far-apart-vjp-of-vjp", **_SECOND_ORDER)


def _second_derivatives_that_overflow_on_the_way() -> Iterator[Call]:
    in_float16 = {"dtype": "float16", "cotangent": Input((), constant(1)), **_GRADIENT}
    for derivative in ("vjp-of-vjp", "jvp-of-jvp"):
        options = {"derivative": derivative, **in_float16}
        tail = [given([-8.0, 1.0, 9.0])]
        yield Call("gelu", tail, {"approximate": True}, name=f"tanh-tail-{derivative}", **options)
        yield Call("reciprocal", [given([0.5, 6e4])], name=f"far-{derivative}", **options)
        yield Call("tan", [given([1.645, 0.5])], name=f"steep-{derivative}", **options)
        yield Call("atan", [given([6e4, 0.5])], name=f"far-{derivative}", **options)


def _empty_operands() -> Iterator[Call]:
    no_ids = [Input((3, 2)), indices((0,), ids(3))]
    yield Call("embedding", no_ids, name="no-ids-jvp-of-jvp", derivative="jvp-of-jvp", **_GRADIENT)
    yield Call("repeat", [Input((0,)), indices((0,), constant(1))], name="no-counts", **_GRADIENT)
    options = {"name": "empty-and-frozen", **_GRADIENT}
    frozen, free = Input((2, 0), frozen=True), Input((2, 0))
    yield Call("stack", [[frozen, free]], **options)
    yield Call("index_add", [frozen, indices((2,), ids(2)), free], **options)
    yield Call("matmul", [Input((1, 2, 0), frozen=True), Input((1, 0, 3))], **options)
    yield Call("matmul", [Input((1, 1, 2, 3)), Input((0, 3, 2))], name="empty-stack-broadcast")
    operands = Input((1, 0, 1)), Input((0, 1)), Input((0, 1, 1))
    yield Call("einsum", ["nkp,kp,kpp->pn", *operands], name="three-empty-operands")
    pair = Input((1, 1, 1, 1)), Input((1, 0, 0, 1, 1))
    yield Call("einsum", ["...kpp,...nmk", *pair], name="empty-under-an-ellipsis")
    yield Call("einsum", ["n,k->k", Input((0,)), given([np.nan, np.inf])], name="no-terms-beside-nan")
    for axes in (1, 2, 3):
        layer = [Input((1, 2, 0, 2, 2)[: axes + 2]), Input((3, 2, *[1] * axes)), Input((3,))]
        yield Call(f"conv{axes}d", layer, {"padding": 1}, name="only-padding")
    smoothly = {"size": (2, 3), "mode": "bilinear", "antialias": True}
    yield Call("interpolate", [Input((0, 1, 4, 4))], smoothly, name="antialias-of-no-images")


def _with_the_compiler_on(b: xb.Backend, x: Any) -> Any:
    """MLX compiles some of its own functions, unless it is told not to, as a worker tells it."""
    if b.framework != "mlx" or b.simulated:
        return b.log_softmax(x)
    with compiler_of(b):
        result = b.log_softmax(x)
        b.synchronize(result)
    return result


_COMPILER_ON = register("log_softmax/compiler-on", replace(OPS["log_softmax"], call=_with_the_compiler_on))


def _one_element() -> Iterator[Call]:
    yield Call("linspace", [0.1, 2.0, 1], {"dtype": "float64"}, name="one-fine-value", dtype="float64")
    yield Call("log_softmax", [Input((2, 1))], name="one-class", declared_as=_COMPILER_ON, profile="full")


def _arguments_that_meet() -> Iterator[Call]:
    bounds = Input((2, 3), constant(-2)), Input((3,), constant(1))
    yield Call("clip", [given(0.5), *bounds], name="unlike-bounds", **_GRADIENT)
    frozen = replace(given(0.5), frozen=True)
    yield Call("clip", [frozen, *bounds], name="unlike-bounds-of-a-frozen-input", **_GRADIENT)
    yield Call("vector_norm", [given([np.nan, 0.0, 2.0])], {"ord": 0}, name="ord=0-with-nan")
    nans = [given([np.nan]), given([1.0, np.nan])]
    yield Call("isclose", nans, {"equal_nan": True}, name="equal-nan-broadcast")
    heads = [Input((1, 1, 3, 4))] * 3
    yield Call("attention", heads, {"causal": True, "scale": -0.5}, name="causal-negative-scale")
    heads = [Input((1, 1, 1, 144)), Input((1, 1, 50, 144)), Input((1, 1, 50, 1))]
    yield Call("attention", heads, name="wide-keys-narrow-values", dtype="bfloat16")
    alike = Input((2, 1), constant(1))
    yield Call("group_norm", [alike, 1], {"eps": 1e-8}, name="tiny-eps", dtype="float16")
    channel = given([[1.0], [-np.inf], [2.0], [-2.0], [-1.0]])
    yield Call("batch_norm", [channel], {"training": True}, name="inf-among-numbers")
    smoothly = {"size": (9, 2), "mode": "bicubic", "antialias": True}
    yield Call("interpolate", [Input((1, 1, 1, 200))], smoothly, name="antialias-a-hundredfold")
    twice: dict[str, Any] = {"check": "gradient", "derivative": "jvp-of-jvp"}
    yield Call("pow", [given([0.0, 2.0]), 1], name="zero-to-1-jvp-of-jvp", **twice)
    seven = Input((1, 1, 1, 1, 2, 2, 3))
    yield Call("diff", [seven], name="seven-axes")
    yield Call("slice_update", [seven, Input((*seven.shape[:-1], 1)), 1], {"axis": -1}, name="seven-axes")
    large = Input((2, 2), scaled(well_conditioned, 1000))
    yield Call("svdvals", [large], name="large-vjp-of-vjp", dtype="complex64", **_SECOND_ORDER)
    options = {"name": "nuc-large-vjp-of-vjp", "dtype": "complex64", **_SECOND_ORDER}
    yield Call("matrix_norm", [large], {"ord": "nuc"}, **options)
    small = [given([-0.01, 0.02])]
    yield Call("vector_norm", small, {"ord": -2}, name="ord=-2-of-small", dtype="float16", **_GRADIENT)


def _with_a_copy(b: xb.Backend, x: Any) -> Any:
    return b.multiply(b.astype(x, b.dtype(x)), x)


def _two_readers() -> Iterator[Call]:
    declared_as = register("square/by-a-copy", replace(OPS["square"], call=_with_a_copy))
    options = {"dtype": "bfloat16", "derivative": "jvp", "declared_as": declared_as, **_GRADIENT}
    yield Call("square", [Input((5,))], name="by-a-copy-jvp", **options)


def _attends_twice(b: xb.Backend, *args: Any) -> Any:
    """The heads of one result are merged, as in a model, so that its cotangent comes in another layout."""
    turned = b.permute_dims(b.attention(*args), (0, 2, 1, 3))
    merged = b.reshape(turned, (*turned.shape[:2], -1))
    second = b.permute_dims(b.reshape(merged, tuple(turned.shape)), (0, 2, 1, 3))
    return b.multiply(b.add(b.attention(*args), second), 0.5)


def _two_layouts() -> Iterator[Call]:
    declared_as = register("attention/twice", replace(OPS["attention"], call=_attends_twice))
    options = {"dtype": "bfloat16", "declared_as": declared_as, **_GRADIENT}
    yield Call("attention", [Input((1, 3, 10, 64))] * 3, name="cotangents-in-two-layouts", **options)


def _nan_with_a_sign() -> Iterator[Call]:
    """A radix sort goes by the bits. The NaN of inf − inf has its sign set on most processors."""
    values = np.array([1.0, np.copysign(np.nan, -1), -np.inf, -2.0])
    for dtype in ("float32", "bfloat16", "float64"):
        for op in ("sort", "argsort", "unique_values", "unique_inverse"):
            yield Call(op, [values], name="negative-nan", dtype=dtype)
        yield Call("top_k", [values, 2], name="negative-nan", dtype=dtype)
        yield Call("sort", [np.append(values, np.arange(5000.0))], name="negative-nan-of-many", dtype=dtype)


def _infinities_that_leak() -> Iterator[Call]:
    rows, columns = np.ones((3, 64, 33)), np.ones((3, 33, 17))
    rows[:, 1::2] = np.inf
    options: dict[str, Any] = {"name": "inf-in-the-next-row", "dtype": "bfloat16"}
    yield from (Call(op, [rows, columns], **options) for op in ("bmm", "matmul"))
    yield Call("linear", [rows, columns[0].T.copy()], **options)
    yield Call("tensordot", [rows[0], columns[0]], {"axes": 1}, **options)
    yield Call("einsum", ["bmk,bkn->bmn", rows, columns], **options)
    x = np.ones((1, 18, 1, 1))
    x[0, 0] = np.inf
    for dtype in ("bfloat16", "float16"):
        operands = [x, Input((6, 6, 1, 1), nonzero)]
        yield Call("conv2d", operands, {"groups": 3}, name="inf-in-one-group", dtype=dtype)
    x = np.ones((1, 3, 2, 2))
    x[0, 1, 0, 0] = np.inf
    operands, options = [x, Input((3, 1, 2, 4), nonzero)], {"name": "inf-in-one-group", "dtype": "bfloat16"}
    yield Call("conv_transpose2d", operands, {"stride": 2, "groups": 3}, **options)
    row, taps = (np.reshape(pair, (1, 1, 1, 1, 2)) for pair in ([0, -np.inf], [1.0, -1.0]))
    yield Call("conv3d", [row, taps], name="inf-in-a-short-row", dtype="bfloat16")


def _infinities_that_are_lost() -> Iterator[Call]:
    """The sizes choose the kernel."""
    operands = [Input((2, 4, 16, 16), constant(-6e4)), Input((32, 4, 3, 3), constant(2))]
    yield Call("conv2d", operands, {"padding": 1}, name="overflows-below", dtype="float16")
    x = np.ones((2, 32, 6, 6))
    x[0, 0] = np.nan
    for dtype in ("bfloat16", "float16"):
        operands = [Input(x.shape, x), Input((32, 32, 3, 3), constant(1))]
        yield Call("conv2d", operands, {"padding": 1}, name="nan-in-one-channel", dtype=dtype)


def _channels_last() -> Iterator[Call]:
    """The layout in which images are often trained has kernels of its own, and no named view gives it."""
    x, channels = Input((2, 8, 6, 5), view=Strides((240, 1, 40, 8))), [Input((8,))] * 2
    layers: dict[str, tuple[list[Any], dict[str, Any]]] = {
        "avg_pool2d": ([3], {"stride": 2, "padding": 1}),
        "max_pool2d": ([3], {"stride": 2, "padding": 1}),
        "adaptive_avg_pool2d": ([(4, 3)], {}),
        "interpolate": ([], {"size": (9, 8), "mode": "bilinear"}),
        "group_norm": ([2, *channels], {}),
        "conv2d": ([Input((4, 8, 3, 3))], {"padding": 1}),
        "conv_transpose2d": ([Input((8, 4, 3, 3))], {"stride": 2, "padding": 1}),
    }
    for op, (args, options) in layers.items():
        for check in ("correctness", "gradient"):
            yield Call(op, [x, *args], options, name="channels-last", check=check)


def _rare_layouts() -> Iterator[Call]:
    x, shifted = (
        Input((3, 64, 3, 65), view=Strides((12480, 1, 4160, 64))),
        Input((64,), view=Strides((1,), 1)),
    )
    yield Call(
        "batch_norm", [x, None, None, shifted, shifted], {"training": True}, name="channels-last-unaligned"
    )
    yield Call(
        "max_pool1d", [Input((1, 1, 3), view="transposed"), 3], name="one-channel-last", dtype="float64"
    )
    layer = [Input((1, 3, 3, 1, 3), view="transposed"), Input((3, 1, 1, 2, 1))]
    yield Call("conv3d", layer, {"groups": 3, "padding": (2, 2, 0)}, name="depthwise-flat-axis")
    pixels = Input((3, 1, 1, 1), view="rotated")
    yield Call("adaptive_avg_pool2d", [pixels, 2], name="one-channel-rotated")
    yield Call("interpolate", [pixels], {"size": 2, "mode": "area"}, name="area-one-channel-rotated")
    signal = [Input((5,), view="broadcast"), 5]
    yield Call("stft", signal, {"center": False}, name="broadcast-uncentred", **_GRADIENT)


def _cancelling() -> Iterator[Call]:
    zeros = np.round(np.geomspace(2**6, 2**22, 400)) * np.pi / 2
    yield from (Call(op, [zeros], name="near-far-zeros") for op in ("sin", "cos"))
    options = {"name": "small-jvp-of-jvp", "dtype": "bfloat16", "derivative": "jvp-of-jvp", **_GRADIENT}
    yield Call("copysign", [Input((40,), scaled(nonzero, 0.01)), given([1.0])], **options)
    yield Call("log_sigmoid", [given([-9.0, -11.0, -13.0])], name="left-tail-vjp-of-vjp", **_SECOND_ORDER)
    yield Call("tanh", [given([3.7])], name="saturated-vjp-of-vjp", dtype="bfloat16", **_SECOND_ORDER)
    options = {
        "name": "enlarged-many-times",
        "dtype": "float16",
        "cotangent": Input((), constant(1)),
        **_GRADIENT,
    }
    yield Call("interpolate", [Input((1, 1, 2, 1))], {"size": 48, "mode": "bicubic"}, **options)
    yield Call("adaptive_avg_pool2d", [Input((1, 1, 1, 1)), (64, 64)], **options)
    options |= {"name": "windows-overlap-many-times", "dtype": "bfloat16"}
    for op in ("avg_pool1d", "max_pool1d"):
        yield Call(op, [given(np.eye(1, 1999, 999)[None]), 1000], {"stride": 1}, **options)
    left = [[3, 0, -2, 2, -1, 2, 1, 0, 2, 2, 1, 2], [0, 3, -1, 0, 2, -2, 1, -1, -1, -1, 1, 0]]
    rank_two = np.array(left, float).T @ np.array([[3, 0, -2, -1, -2, -1], [0, 3, 1, -1, -2, -1]])
    yield Call("qr", [np.stack([rank_two] * 2)], name="stack-with-like-columns")


FUZZED = [
    *_two_readers(),
    *_two_layouts(),
    *_near_overflow(),
    *_second_derivatives_that_overflow_on_the_way(),
    *_empty_operands(),
    *_one_element(),
    *_arguments_that_meet(),
    *_nan_with_a_sign(),
    *_infinities_that_leak(),
    *_infinities_that_are_lost(),
    *_channels_last(),
    *_rare_layouts(),
    *_cancelling(),
]
