"""Getting tensors into a framework, out of it, and into another dtype."""

from typing import Any

import numpy as np

import xbackend as xb

from .._model.dtypes import ALL, BOOL, COMPLEX, HALVES, INEXACT, REALS, UNSIGNED, Array, limits
from .._model.fills import among, between, full_range, normal, scaled
from .._model.inputs import Input, given
from .._model.op import CASE_DTYPE, Function, Sample, sample
from .shared.common import INF, MANY_DIGITS, NAN, exact_value, round_trip, without_dtype


def _astype(x: Array, dtype: str, copy: bool = True) -> Array:
    return x * 1.0 if dtype in INEXACT and x.dtype.kind in "biu" else x


def _converting(target: str) -> Sample:
    """From every dtype. Complex to real is not allowed, and negative floats to unsigned not defined."""
    sources = ALL if target in (*COMPLEX, "bool") else BOOL + REALS
    fill = (
        between(0, 100)
        if target in UNSIGNED
        else among(0, 0.25, -1, 3)
        if target == "bool"
        else scaled(normal, 9)
    )
    made = Sample(Input("bmn", fill), dtype=target).only(*sources)
    return made if target in INEXACT else made.value_only()


def _call_astype(b: xb.Backend, x: Any, dtype: str, **options: Any) -> Any:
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
        name: sample("bmn").overriding(call=_from_host(layout, method)) for name, layout in layouts.items()
    }
    return {
        name: one.only(*dtypes if name == "numpy" else ("float32", "int64")) for name, one in samples.items()
    }


def _after_synchronize(b: xb.Backend, x: Any) -> Any:
    b.synchronize({"nest": [x, None, 1]})
    return x


OPS = [
    exact_value(
        "asarray",
        lambda x, dtype=None, copy=None: np.asarray(x),
        {
            "tensor": sample("bmn"),
            "copy": sample("mn", copy=True),
            "as-float32": sample("mn", dtype="float32").only("bfloat16", "float64", "int32"),
            "all-options": sample("mn", dtype="float32", copy=True).only("bfloat16", "float32", "int32"),
            **_host_layouts("asarray", ALL),
            "numpy-read-only": sample("mn").overriding(call=_from_host(_read_only)).only("float32"),
            "floats": without_dtype("float32", [[0.5, 2], [-1.25, 3]]),
            "ints": without_dtype("int64", [1, 2**40 + 1, -(2**62) - 1]),
            "large-unsigned": sample([1, 2**63, 2**64 - 1], dtype=CASE_DTYPE)
            .only("uint64")
            .overriding(reference=np.array),
            "bools": without_dtype("bool", [True, False]),
            "complex-numbers": without_dtype("complex64", [1 + 2j, 3]),
            "number": without_dtype("float32", 2.5),
            "empty-list": without_dtype("float32", [[], []]),
            "list-with-dtype": sample([MANY_DIGITS, 1e-3, 3], dtype=CASE_DTYPE).only(*INEXACT),
        },
    ),
    exact_value(
        "from_dlpack",
        np.asarray,
        {
            "tensor": sample("bmn"),
            **_host_layouts("from_dlpack", tuple(name for name in ALL if name != "bfloat16")),
        },
    ),
    exact_value(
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
            "large-unsigned": sample(Input("bmn", full_range), dtype="float32").only("uint32", "uint64"),
            "wrapping-to-uint32": sample(Input("bmn", full_range), dtype="uint32").only(
                "int8", "int64", "uint64"
            ),
            "past-int64": sample(given([2.0**63, 1.5 * 2.0**63, 3.5]), dtype="uint64")
            .only("float32")
            .value_only(),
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
    ),
    # Every case reads its results with to_numpy; these do nothing else.
    round_trip("to_numpy", lambda b, x: x),
    round_trip("synchronize", _after_synchronize),
]
