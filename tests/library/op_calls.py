"""The declared example of every op that takes a tensor, as `call(b, x, y)`, for two 4×4 matrices."""

import math
from functools import partial

import numpy as np

import xbackend as xb
from xbackend._core.dtypes import INEXACTS
from xbackend._core.op import DECLARED, op_names


def operands(b, dtype="float32"):
    """Well-conditioned matrices with distinct elements in (0, 1), or small positive integers."""
    rng = np.random.default_rng(0)
    values = rng.uniform(0.05, 0.2, (2, 4, 4)) + 0.7 * np.eye(4)
    if "complex" in dtype:
        values = values + 0.1j * rng.uniform(size=values.shape)
    elif "int" in dtype:
        values = np.ceil(values * 8)
    return [b.asarray(matrix, dtype) for matrix in values]


def example_call(name, b, x, y):
    """The example of `name` as arguments and keywords, with its operands cut from x and y in turn."""
    op = DECLARED[name]

    def operand(sample, number):
        flat = b.reshape((x, y)[number % 2], (-1,))
        flat = b.tile(flat, (4,)) if math.prod(sample.shape) > 16 else flat
        part = b.reshape(flat[: math.prod(sample.shape)], sample.shape)
        if not set(op.domain.dtypes + op.domain.converts) & set(INEXACTS):
            return b.astype(b.multiply(b.real(part), 9), "int32")
        return b.add(part, sample.above) if sample.above else part

    return op.example.arguments(b, b.dtype(x), operand)


def _call(name, b, x, y):
    args, keywords = example_call(name, b, x, y)
    return getattr(b, name)(*args, **keywords)


# Of the utilities, these take tensors and give tensors as other ops do.
_UTILITIES = op_names("asarray", "clip_grad_norm")
CALLS = {
    name: partial(_call, name)
    for name, op in DECLARED.items()
    if op.is_public
    and (op.operands or op.variadic if op.kind != "utility" else name in _UTILITIES)
    and name != "empty_like"  # its values are unspecified
}


def weighted_sum(b, nest):
    """A real scalar that weighs each floating element in `nest` differently."""
    total = b.zeros(())
    for x in xb.tree_leaves(nest):
        if b.isdtype(b.dtype(x), ("real floating", "complex floating")):
            flat = b.reshape(x, (-1,))
            weights = b.cos(b.arange(flat.shape[0]))
            total = b.add(total, b.sum(b.multiply(b.add(b.real(flat), b.imag(flat)), weights)))
    return total
