"""Operands promote as torch.result_type says."""

import itertools

import numpy as np
import pytest
import torch
from library_helpers import DTYPES, assert_near

import xbackend as xb

NUMBERS = (True, 2, 2.0, 2 + 0j)


def operands(b):
    """Each kind of operand, beside its twin for torch: dimensioned, 0-d and Python numbers."""
    tensors = [
        (b.full(shape, 2, dtype=dtype), torch.full(shape, 2).to(getattr(torch, dtype)))
        for shape in ((2, 2), ())
        for dtype in DTYPES
        if dtype in b.dtypes
    ]
    return tensors + [(number, number) for number in NUMBERS]


def promoted(x, y):
    return str(torch.result_type(x, y)).removeprefix("torch.").replace("complex32", "complex64")


def as_numpy(x):
    return x.to(torch.complex128).numpy() if isinstance(x, torch.Tensor) else np.complex128(x)


def pairs(b):
    for (x, twin_x), (y, twin_y) in itertools.product(operands(b), repeat=2):
        if b.is_tensor(x) or b.is_tensor(y):
            yield x, y, promoted(twin_x, twin_y), as_numpy(twin_x), as_numpy(twin_y)


def floating(dtype):
    return dtype if "float" in dtype or "complex" in dtype else "float32"


# Each op, its reference, and its dtype given the promoted one.
OPS = {
    "add": (lambda b, x, y: b.add(x, y), np.add, str),
    "multiply": (lambda b, x, y: b.multiply(x, y), np.multiply, str),
    "divide": (lambda b, x, y: b.divide(x, y), np.divide, floating),
    "equal": (lambda b, x, y: b.equal(x, y), np.equal, lambda _: "bool"),
    "where": (lambda b, x, y: b.where(b.asarray(True), x, y), lambda x, y: x + 0 * y, str),
}


def test_result_type(b):
    for x, y, dtype, *_ in pairs(b):
        assert b.result_type(x, y) == dtype, (x, y)


@pytest.mark.parametrize("name", OPS)
def test_every_pair_of_operands(b, name):
    call, reference, result_dtype = OPS[name]
    for x, y, dtype, *values in pairs(b):
        if dtype not in b.dtypes:
            with pytest.raises(xb.Unsupported, match="use complex64"):
                call(b, x, y)
            continue
        out, expected = call(b, x, y), reference(*values)
        assert b.dtype(out) == result_dtype(dtype), (x, y)
        assert_near(out, expected != 0 if b.dtype(out) == "bool" else expected, label=dtype)


def test_products_and_joins_promote_too(b):
    for x, y, dtype, left, right in pairs(b):
        if np.ndim(left) == np.ndim(right) == 2 and dtype != "bool" and dtype in b.dtypes:
            results = b.matmul(x, y), b.linear(x, y), b.einsum("ij,jk", x, y), b.concat([x, y])
            assert [b.dtype(out) for out in results] == [dtype] * 4, (x, y)
            assert_near(results, [left @ right] * 3 + [np.concatenate([left, right])])


@pytest.mark.parametrize(
    ("name", "dtype", "value", "number", "expected"),
    [
        ("multiply", "float16", 2**-10, 1e5, 97.625),
        ("divide", "float16", 1024, 2.0**17, 2**-7),
        ("subtract", "bfloat16", 1, 0.999, 0.00099945068359375),
        ("multiply", "float64", 1, 0.1, 0.1),
        ("add", "int64", 1, 2**60, 2**60 + 1),
        ("less", "uint8", 200, 300, True),
        ("equal", "uint8", 255, -1, False),
        ("add", "int8", 1, 300, 45),
        ("add", "float32", 1, 10**30, np.float32(1e30)),
        ("add", "float32", 1, 1e300, np.inf),
        ("multiply", "float32", 1, np.float32(0.5), 0.5),
    ],
)
def test_a_python_number_is_not_narrowed_first(b, name, dtype, value, number, expected):
    assert b.to_numpy(getattr(b, name)(b.asarray([value], dtype), number)).item() == expected


def test_an_integer_beyond_64_bits_is_refused(b):
    with pytest.raises(ValueError, match=r"add.*int64"):
        b.add(b.arange(2), 2**64)
