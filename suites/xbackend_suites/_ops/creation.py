"""Making and converting tensors, and asking about dtypes."""

from typing import Any

import numpy as np

from .._model.dtypes import (
    ALL,
    BOOL,
    COMPLEX,
    FLOATS,
    HALVES,
    INEXACT,
    INTEGERS,
    NUMBERS,
    REALS,
    Array,
    limits,
    promote,
    promote_pair,
    real_dtype,
)
from .._model.fills import among, between, full_range, normal, scaled
from .._model.inputs import Input, given
from .._model.op import CASE_DTYPE, Function, Op, Sample, sample

NAN, INF = np.nan, np.inf


def op(name: str, reference: Function, samples: dict[str, Sample], **fields: Any) -> Op:
    return Op(name, reference, samples, **{"scale": "exact", "differentiable": False, **fields})


def _undtyped(function: Function) -> Function:
    return lambda *args, dtype=None, **kwargs: function(*args, **kwargs)


def _default(dtype: str, *args: Any, **kwargs: Any) -> Sample:
    """A call that names no dtype, and must give `dtype`."""
    return Sample(*args, **kwargs).only(dtype)


def _shaped(name: str, reference: Function, **fields: Any) -> Op:
    shapes = {"plain": (2, 3), "0-d": (), "empty": (2, 0), "length": 4}
    samples = {label: sample(shape, dtype=CASE_DTYPE) for label, shape in shapes.items()}
    samples |= {
        "default": _default("float32", (2,)),
        "negative-length": sample((2, -1)).raising("ValueError"),
    }
    return op(name, _undtyped(reference), samples, **fields)


def _like(
    name: str, reference: Function, *args: Any, more: dict[str, Sample] | None = None, **fields: Any
) -> Op:
    samples = {
        "plain": sample("bmn", *args),
        "0-d": sample("", *args),
        "as-int16": sample("mn", *args, dtype="int16"),
    }
    without = ("long-axes", "integer-range", "state", "long-sums", "ranks")
    return op(
        name,
        _undtyped(reference),
        samples | (more or {}),
        result=lambda dtype: dtype,
        without=without,
        **fields,
    )


def _linspace(start: Any, stop: Any, num: int, dtype: str | None = None, endpoint: bool = True) -> Array:
    return np.linspace(start, stop, num, endpoint=endpoint)


def _astype(x: Array, dtype: str, copy: bool = True) -> Array:
    return x * 1.0 if dtype in INEXACT and x.dtype.kind in "bi" else x


def _converting(target: str) -> Sample:
    """From every dtype. Complex to real is not allowed, and negative floats to uint8 not defined."""
    sources = ALL if target in (*COMPLEX, "bool") else BOOL + REALS
    fill = (
        between(0, 100)
        if target == "uint8"
        else among(0, 0.25, -1, 3)
        if target == "bool"
        else scaled(normal, 9)
    )
    made = Sample(Input("bmn", fill), dtype=target).only(*sources)
    return made if target in INEXACT else made.value_only()


def _call_astype(b: Any, x: Any, dtype: str, **options: Any) -> Any:
    return b.astype(x, dtype, **options)


def _from_host(prepare: Function, method: str = "asarray") -> Function:
    return lambda b, x, **kwargs: getattr(b, method)(prepare(np.array(b.to_numpy(x))), **kwargs)


def _read_only(array: Array) -> Array:
    array.flags.writeable = False
    return array


def _host_layouts(method: str, dtypes: tuple[str, ...]) -> dict[str, Sample]:
    layouts: dict[str, Function] = {
        "numpy": lambda x: x,
        "numpy-fortran-order": np.asfortranarray,
        "numpy-offset": lambda x: np.concatenate([x, x])[len(x) :],
        "numpy-strided": lambda x: np.repeat(x, 2, -1)[..., ::2],
        "numpy-negative-strides": lambda x: np.flip(np.flip(x).copy()),
    }
    samples = {
        name: sample("bmn").having(call=_from_host(layout, method)) for name, layout in layouts.items()
    }
    return {
        name: one.only(*dtypes if name == "numpy" else ("float32", "int64")) for name, one in samples.items()
    }


def _finfo(dtype: str) -> dict[str, Any]:
    info = limits(dtype)
    return {name: float(getattr(info, name)) for name in FINFO} | {"dtype": real_dtype(dtype)}


def _about_dtypes(name: str, reference: Function, call: Function, dtypes: tuple[str, ...] = ALL) -> Op:
    return op(name, reference, {"plain": sample(dtype=CASE_DTYPE)}, call=call, dtypes=dtypes, plain=True)


def _info(name: str, attributes: tuple[str, ...], convert: Function) -> Function:
    def call(b: Any, dtype: str) -> dict[str, Any]:
        info = getattr(b, name)(dtype)
        return {attribute: convert(getattr(info, attribute)) for attribute in attributes} | {
            "dtype": info.dtype
        }

    return call


FINFO, IINFO = ("bits", "eps", "max", "min", "smallest_normal"), ("bits", "max", "min")
KINDS: dict[Any, tuple[str, ...]] = {
    "bool": BOOL,
    "signed integer": INTEGERS[:-1],
    "unsigned integer": ("uint8",),
    "integral": INTEGERS,
    "real floating": FLOATS,
    "complex floating": COMPLEX,
    "numeric": NUMBERS,
    "float32": ("float32",),
    ("bool", "complex floating"): BOOL + COMPLEX,
}
# The standard says nothing of casts between kinds.
FAMILIES = (BOOL, INTEGERS, INEXACT)
UNSET: dict[str, Any] = {"unspecified": lambda *_, **__: True}
FINE = 0.1234567890123456

OPS = [
    op(
        "asarray",
        lambda x, dtype=None, copy=None: np.asarray(x),
        {
            "tensor": sample("bmn"),
            "copy": sample("mn", copy=True),
            "as-float32": sample("mn", dtype="float32").only("bfloat16", "float64", "int32"),
            **_host_layouts("asarray", ALL),
            "numpy-read-only": sample("mn").having(call=_from_host(_read_only)).only("float32"),
            "floats": _default("float32", [[0.5, 2], [-1.25, 3]]),
            "ints": _default("int64", [1, 2**40 + 1, -(2**62) - 1]),
            "bools": _default("bool", [True, False]),
            "complex-numbers": _default("complex64", [1 + 2j, 3]),
            "number": _default("float32", 2.5),
            "empty-list": _default("float32", [[], []]),
            "list-with-dtype": sample([FINE, 1e-3, 3], dtype=CASE_DTYPE).only(*INEXACT),
        },
        without=("long-axes", "state"),
    ),
    op(
        "from_dlpack",
        np.asarray,
        {
            "tensor": sample("bmn"),
            **_host_layouts("from_dlpack", tuple(name for name in ALL if name != "bfloat16")),
        },
        without=("long-axes", "state"),
    ),
    op(
        "astype",
        _astype,
        {
            **{
                f"to-{target}": _converting(target)
                for target in sorted(ALL, key=lambda name: name != "float32")
            },
            "no-copy": sample("mn", dtype=CASE_DTYPE, copy=False),
            "wrapping": sample(Input("bmn", full_range), dtype="int8").only("int32", "int64", "uint8"),
            "large-integers": sample(Input("bmn", full_range), dtype="float64").only("int32", "int64"),
            "large-floats": sample(given([2.0**40, -(2.0**62), 2.0**31]), dtype="int64")
            .only("float32", "bfloat16", "float64")
            .value_only(),
            "to-float16-underflow": sample(given(np.geomspace(1e-37, 1e-5, 500)), dtype="float16")
            .only("float32")
            .value_only(),
            "nan-to-bool": sample(given([NAN, INF, -0.0, 1e-30]), dtype="bool").only("float32").value_only(),
            "imaginary-to-bool": sample(given([1j, 0, 2]), dtype="bool").only(*COMPLEX).value_only(),
            **{
                f"halfway-to-{half}": sample(
                    given(1 + np.arange(1, 8) * float(limits(half).eps) / 2), dtype=half
                )
                .only("float32")
                .value_only()
                .having(scale="exact")
                for half in HALVES
            },
            **{
                f"range-of-{half}": sample(
                    given([NAN, INF, -INF, 65504, 65519, 65520, -1e38, 6e-8, 1e-5]), dtype=half
                )
                .only("float32")
                .value_only()
                for half in HALVES
            },
        },
        call=_call_astype,
        scale="rounded",
        differentiable=True,
        terms=lambda *_, **__: 1,
        without=("long-sums", "magnitudes", "long-axes"),
    ),
    _shaped("zeros", np.zeros),
    _shaped("ones", np.ones),
    _shaped("empty", np.zeros, **UNSET),
    _like("zeros_like", np.zeros_like),
    _like("ones_like", np.ones_like),
    _like("empty_like", np.zeros_like, **UNSET),
    _like(
        "full_like",
        np.full_like,
        1,
        more={
            "fine": sample("mn", FINE).only(*INEXACT),
            "large-integer": sample("mn", 2**53 + 1).only("int64"),
        },
    ),
    op(
        "full",
        _undtyped(np.full),
        {
            "plain": sample((2, 3), 1, dtype=CASE_DTYPE),
            "fine": sample((2,), FINE, dtype=CASE_DTYPE).only(*INEXACT),
            "large-integer": sample((2,), 2**53 + 1, dtype=CASE_DTYPE).only("int64"),
            "minus-inf": sample((2,), -INF, dtype=CASE_DTYPE).only(*FLOATS),
            "nan": sample((), NAN, dtype=CASE_DTYPE).only(*FLOATS),
            "minus-zero": sample(3, -0.0, dtype=CASE_DTYPE).only("float32").having(signed_zeros=True),
            "of-float": _default("float32", (2,), 2.5),
            "of-int": _default("int64", (2,), -7),
            "of-bool": _default("bool", (2,), True),
            "of-complex": _default("complex64", (2,), 1 - 2j),
        },
    ),
    op(
        "eye",
        _undtyped(np.eye),
        {
            "plain": sample(3, dtype=CASE_DTYPE),
            "default": _default("float32", 4),
            "empty": sample(0, 3, dtype=CASE_DTYPE),
            **{
                f"{m}x{n}-k={k}": sample(m, n, k=k, dtype=CASE_DTYPE).only("float32", "int64")
                for m, n in ((3, 5), (5, 3))
                for k in (0, 1, -2, 4, -4, 6)
            },
        },
    ),
    op(
        "arange",
        _undtyped(np.arange),
        {
            "plain": sample(2, 40, 3, dtype=CASE_DTYPE),
            "of-int": _default("int64", 5),
            "of-floats": _default("float32", 0.5, 3.0, 0.25),
            "downwards": sample(7, -3, -2, dtype=CASE_DTYPE).only("int32", "float32"),
            "empty": sample(3, 1, dtype=CASE_DTYPE),
            "tenths": sample(0, 9.95, 0.1, dtype=CASE_DTYPE).only(*FLOATS),
            "long": sample(5000, dtype=CASE_DTYPE).only(*FLOATS, "int16"),
            "long-tenths": sample(0, 3999.95, 0.1, dtype=CASE_DTYPE).only("float32"),
            "large-integers": _default("int64", 2**53 + 1, 2**53 + 6),
            "large-step": _default("int64", 0, 2**42, 2**40 + 1),
            "zero-step": sample(0, 3, 0).raising("ValueError"),
        },
        dtypes=REALS,
        scale="relative",
    ),
    op(
        "linspace",
        _linspace,
        {
            "plain": sample(-1, 2.5, 8, dtype=CASE_DTYPE),
            "default": _default("float32", 0, 10, 5),
            "no-endpoint": sample(0, 1, 7, endpoint=False, dtype=CASE_DTYPE),
            "one": sample(3, 5, 1, dtype=CASE_DTYPE),
            "none": sample(3, 5, 0, dtype=CASE_DTYPE),
            "downwards": sample(FINE, -7, 11, dtype=CASE_DTYPE).only(*FLOATS),
            "long": sample(0, 1, 5000, dtype=CASE_DTYPE).only(*FLOATS),
            "complex-ends": sample(1j, 2 - 1j, 5, dtype=CASE_DTYPE).only(*COMPLEX),
        },
        dtypes=INEXACT,
        scale="relative",
        cancellation=lambda start, stop, *_, **__: max(abs(start), abs(stop)) / 2,
    ),
    op(
        "meshgrid",
        np.meshgrid,
        {
            "plain": sample("m", "n"),
            "ij": sample("m", "n", indexing="ij"),
            "three": sample("m", "n", "k"),
            "one": sample("m"),
        },
        dtypes=NUMBERS,
        differentiable=True,
        outputs=2,
    ),
    _about_dtypes("finfo", _finfo, _info("finfo", FINFO, float), INEXACT),
    _about_dtypes(
        "iinfo",
        lambda dtype: {name: int(getattr(limits(dtype), name)) for name in IINFO} | {"dtype": dtype},
        _info("iinfo", IINFO, int),
        INTEGERS,
    ),
    _about_dtypes(
        "isdtype",
        lambda dtype: {kind: dtype in names for kind, names in KINDS.items()},
        lambda b, dtype: {kind: b.isdtype(dtype, kind) for kind in KINDS},
    ),
    _about_dtypes(
        "can_cast",
        lambda dtype: {
            to: promote_pair(dtype, to) == to for family in FAMILIES if dtype in family for to in family
        },
        lambda b, dtype: {
            to: b.can_cast(dtype, to) for family in FAMILIES if dtype in family for to in family
        },
    ),
    _about_dtypes(
        "result_type",
        lambda dtype: (
            {other: promote_pair(dtype, other) for other in ALL}
            | {str(x): promote([dtype], scalars=[x]) for x in (True, 1, 1.0, 1j)}
        ),
        lambda b, dtype: (
            {other: b.result_type(dtype, other) for other in ALL}
            | {str(x): b.result_type(dtype, x) for x in (True, 1, 1.0, 1j)}
        ),
    ),
]
