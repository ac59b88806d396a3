"""Making tensors."""

from typing import Any

import numpy as np

import xbackend as xb

from .._model.dtypes import ALL, COMPLEX, FLOATS, INEXACT, NUMBERS, REALS, Array
from .._model.op import CASE_DTYPE, Function, Op, Sample, sample
from .shared.common import INF, MANY_DIGITS, NAN, exact_value, movement, without_dtype


def _ignoring_dtype(function: Function) -> Function:
    return lambda *args, dtype=None, **kwargs: function(*args, **kwargs)


def _from_shape(name: str, reference: Function, **fields: Any) -> Op:
    shapes = {"plain": (2, 3), "0-d": (), "empty": (2, 0), "length": 4}
    samples = {label: sample(shape, dtype=CASE_DTYPE) for label, shape in shapes.items()}
    samples |= {
        "default": without_dtype("float32", (2,)),
        "negative-length": sample((2, -1)).raising("ValueError"),
    }
    return exact_value(name, _ignoring_dtype(reference), samples, **fields)


def _like(
    name: str, reference: Function, *args: Any, more: dict[str, Sample] | None = None, **fields: Any
) -> Op:
    samples = {
        "plain": sample("bmn", *args),
        "0-d": sample("", *args),
        "as-int16": sample("mn", *args, dtype="int16"),
        "all-options": sample("bmn", *args, dtype="int8").value_only().crossed(),
    }
    return exact_value(
        name,
        _ignoring_dtype(reference),
        samples | (more or {}),
        result=lambda dtype: dtype,
        **fields,
    )


def _linspace(start: Any, stop: Any, num: int, dtype: str | None = None, endpoint: bool = True) -> Array:
    return np.linspace(start, stop, num, endpoint=endpoint)


def _ends(name: str, *args: float) -> Sample:
    """A very long range, of which a few elements are judged, the last among them."""

    def call(b: xb.Backend, *args: float, dtype: str) -> Any:
        whole = getattr(b, name)(*args, dtype=dtype)
        return b.take(whole, b.asarray(_some_places(whole.shape[0])))

    def reference(*args: float, dtype: str) -> Array:
        whole = getattr(np, name)(*args)
        return whole[_some_places(len(whole))]

    return sample(*args, dtype=CASE_DTYPE).overriding(call=call, reference=reference).having(profile="full")


def _some_places(length: int) -> list[int]:
    return [*range(0, length, length // 16), *range(length - 16, length)]


UNSET: dict[str, Any] = {"unspecified": lambda *_, **__: True}


def _triangles(function: Function) -> Op:
    offsets = {f"k={k}": sample("bmn", k=k) for k in (1, -1, 7, -7)}
    offsets["all-options"] = sample("bmn", k=2).crossed()
    return movement(function.__name__, function, {"plain": sample("bmn"), "tall": sample("nm"), **offsets})


OPS = [
    _from_shape("zeros", np.zeros),
    _from_shape("ones", np.ones),
    _from_shape("empty", np.zeros, **UNSET),
    _like("zeros_like", np.zeros_like),
    _like("ones_like", np.ones_like),
    _like("empty_like", np.zeros_like, **UNSET),
    _like(
        "full_like",
        np.full_like,
        1,
        more={
            "fine": sample("mn", MANY_DIGITS).only(*INEXACT),
            "large-integer": sample("mn", 2**53 + 1).only("int64"),
        },
    ),
    exact_value(
        "full",
        _ignoring_dtype(np.full),
        {
            "plain": sample((2, 3), 1, dtype=CASE_DTYPE),
            "fine": sample((2,), MANY_DIGITS, dtype=CASE_DTYPE).only(*INEXACT),
            "large-integer": sample((2,), 2**53 + 1, dtype=CASE_DTYPE).only("int64"),
            "large-unsigned": sample((2,), 2**64 - 1, dtype=CASE_DTYPE).only("uint64"),
            "minus-inf": sample((2,), -INF, dtype=CASE_DTYPE).only(*FLOATS),
            "nan": sample((), NAN, dtype=CASE_DTYPE).only(*FLOATS),
            "minus-zero": sample(3, -0.0, dtype=CASE_DTYPE).only("float32").having(signed_zeros=True),
            "of-float": without_dtype("float32", (2,), 2.5),
            "of-int": without_dtype("int64", (2,), -7),
            "of-bool": without_dtype("bool", (2,), True),
            "of-complex": without_dtype("complex64", (2,), 1 - 2j),
        },
    ),
    exact_value(
        "eye",
        _ignoring_dtype(np.eye),
        {
            "plain": sample(3, dtype=CASE_DTYPE),
            "default": without_dtype("float32", 4),
            "empty": sample(0, 3, dtype=CASE_DTYPE),
            "all-options": sample(4, 6, k=1, dtype=CASE_DTYPE).only(*ALL),
            **{
                f"{m}x{n}-k={k}": sample(m, n, k=k, dtype=CASE_DTYPE).only("float32", "int64")
                for m, n in ((3, 5), (5, 3))
                for k in (0, 1, -2, 4, -4, 6)
            },
        },
    ),
    exact_value(
        "arange",
        _ignoring_dtype(np.arange),
        {
            "plain": sample(2, 40, 3, dtype=CASE_DTYPE),
            "of-int": without_dtype("int64", 5),
            "of-floats": without_dtype("float32", 0.5, 3.0, 0.25),
            "downwards": sample(7, -3, -2, dtype=CASE_DTYPE).only("int32", "float32"),
            "empty": sample(3, 1, dtype=CASE_DTYPE),
            "tenths": sample(0, 9.95, 0.1, dtype=CASE_DTYPE).only(*FLOATS),
            "long": sample(5000, dtype=CASE_DTYPE).only(*FLOATS, "int16"),
            "long-tenths": sample(0, 3999.95, 0.1, dtype=CASE_DTYPE).only("float32"),
            "large-integers": without_dtype("int64", 2**53 + 1, 2**53 + 6),
            "large-step": without_dtype("int64", 0, 2**42, 2**40 + 1),
            "all-of-int32": sample(-(2**31), 2**31 - 1, 2**28 + 1, dtype=CASE_DTYPE).only("int32", "int64"),
            "past-int32": without_dtype("int64", 2**31 - 3, 2**31 + 3),
            "past-float32": _ends("arange", 2**24 + 9).only("int32", "float32"),
            "millions-of-tenths": _ends("arange", 0, 419_430.05, 0.1).only("float32"),
            "zero-step": sample(0, 3, 0).raising("ValueError"),
        },
        dtypes=REALS,
        scale="relative",
    ),
    exact_value(
        "linspace",
        _linspace,
        {
            "plain": sample(-1, 2.5, 8, dtype=CASE_DTYPE),
            "default": without_dtype("float32", 0, 10, 5),
            "no-endpoint": sample(0, 1, 7, endpoint=False, dtype=CASE_DTYPE),
            "one": sample(3, 5, 1, dtype=CASE_DTYPE),
            "none": sample(3, 5, 0, dtype=CASE_DTYPE),
            "downwards": sample(MANY_DIGITS, -7, 11, dtype=CASE_DTYPE).only(*FLOATS),
            "long": sample(0, 1, 5000, dtype=CASE_DTYPE).only(*FLOATS),
            "millions": _ends("linspace", -1, 3, 2**22 + 3).only("float32"),
            "complex-ends": sample(1j, 2 - 1j, 5, dtype=CASE_DTYPE).only(*COMPLEX),
        },
        dtypes=INEXACT,
        scale="relative",
        cancellation=lambda start, stop, *_, **__: max(abs(start), abs(stop)) / 2,
    ),
    exact_value(
        "meshgrid",
        np.meshgrid,
        {
            "plain": sample("m", "n"),
            "ij": sample("m", "n", indexing="ij"),
            "three": sample("m", "n", "k").at_this_size(),
            "one": sample("m"),
        },
        dtypes=NUMBERS,
        differentiable=True,
        outputs=2,
    ),
    _triangles(np.tril),
    _triangles(np.triu),
]
