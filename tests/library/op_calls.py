"""One valid call of every op that takes a tensor: `call(b, x, y)`, for two 4×4 matrices."""

import inspect

import numpy as np

import xbackend as xb


def operands(b, dtype="float32"):
    """Well-conditioned matrices with distinct elements in (0, 1), or small positive integers."""
    rng = np.random.default_rng(0)
    values = rng.uniform(0.05, 0.2, (2, 4, 4)) + 0.7 * np.eye(4)
    if "complex" in dtype:
        values = values + 0.1j * rng.uniform(size=values.shape)
    elif "int" in dtype:
        values = np.ceil(values * 8)
    return [b.asarray(matrix, dtype) for matrix in values]


def _ids(b):
    return b.asarray([2, 0, 2, 3])


def _heads(b, x):
    return b.reshape(x, (1, 2, 2, 4))


def _bits(b, x):
    return b.astype(b.multiply(b.real(x), 9), "int32")


_SPELT_OUT = {
    "acosh": lambda b, x, y: b.acosh(b.add(x, 1)),
    "astype": lambda b, x, y: b.astype(x, "complex64"),
    "asarray": lambda b, x, y: b.asarray(x, copy=True),
    "attention": lambda b, x, y: b.attention(
        _heads(b, x), _heads(b, y), _heads(b, x), mask=b.asarray([[False, False], [True, True]]), causal=True
    ),
    "bitwise_invert": lambda b, x, y: b.bitwise_invert(_bits(b, x)),
    "bmm": lambda b, x, y: b.bmm(b.expand_dims(x), b.expand_dims(y)),
    "broadcast_arrays": lambda b, x, y: b.broadcast_arrays(x, y[0]),
    "broadcast_to": lambda b, x, y: b.broadcast_to(x, (2, 4, 4)),
    "categorical": lambda b, x, y: b.categorical(x, seed=(1, 2)),
    "clip": lambda b, x, y: b.clip(x, 0.1, y),
    "clip_grad_norm": lambda b, x, y: b.clip_grad_norm({"x": x, "y": y}, 1.0),
    "concat": lambda b, x, y: b.concat([x, y]),
    "conv2d": lambda b, x, y: b.conv2d(b.reshape(x, (1, 1, 4, 4)), b.reshape(y, (4, 1, 2, 2)), padding=1),
    "cross": lambda b, x, y: b.cross(x[:, :3], y[:, :3]),
    "cross_entropy": lambda b, x, y: b.cross_entropy(x, _ids(b), ignore_index=0),
    "cumulative_prod": lambda b, x, y: b.cumulative_prod(x, axis=1),
    "cumulative_sum": lambda b, x, y: b.cumulative_sum(x, axis=1, include_initial=True),
    "dropout": lambda b, x, y: b.dropout(x, 0.5, seed=(1, 2)),
    "einsum": lambda b, x, y: b.einsum("ij,kj->ik", x, y),
    "embedding": lambda b, x, y: b.embedding(x, _ids(b)),
    "full_like": lambda b, x, y: b.full_like(x, 3),
    "index_add": lambda b, x, y: b.index_add(x, _ids(b), y),
    "layer_norm": lambda b, x, y: b.layer_norm(x, y[0], y[1]),
    "linear": lambda b, x, y: b.linear(x, y, y[0]),
    "matrix_power": lambda b, x, y: b.matrix_power(x, 3),
    "meshgrid": lambda b, x, y: b.meshgrid(x[0], y[0]),
    "moveaxis": lambda b, x, y: b.moveaxis(x, 0, 1),
    "outer": lambda b, x, y: b.outer(x[0], y[0]),
    "permute_dims": lambda b, x, y: b.permute_dims(x, (1, 0)),
    "repeat": lambda b, x, y: b.repeat(x, 2, axis=1),
    "reshape": lambda b, x, y: b.reshape(x, (2, -1)),
    "rms_norm": lambda b, x, y: b.rms_norm(x, y[0]),
    "roll": lambda b, x, y: b.roll(x, 1),
    "rope": lambda b, x, y: b.rope(_heads(b, x), offset=b.asarray([3])),
    "searchsorted": lambda b, x, y: b.searchsorted(b.sort(x[0]), y),
    "slice_update": lambda b, x, y: b.slice_update(x, y[:2], 1, 0),
    "solve_triangular": lambda b, x, y: b.solve_triangular(x, y),
    "squeeze": lambda b, x, y: b.squeeze(x[:1], 0),
    "stack": lambda b, x, y: b.stack([x, y]),
    "take": lambda b, x, y: b.take(x, b.subtract(_ids(b), 1), axis=1),
    "take_along_axis": lambda b, x, y: b.take_along_axis(x, b.reshape(_ids(b), (4, 1))),
    "tile": lambda b, x, y: b.tile(x, (2, 1)),
    "top_k": lambda b, x, y: b.top_k(x, 2),
    "where": lambda b, x, y: b.where(b.eye(4, dtype="bool"), x, y),
    **{
        name: lambda b, x, y, name=name: getattr(b, name)(_bits(b, x), _bits(b, y))
        for name in ("bitwise_and", "bitwise_or", "bitwise_xor", "bitwise_left_shift", "bitwise_right_shift")
    },
}


def _plain_call(name):
    parameters = list(inspect.signature(getattr(xb.Backend, name)).parameters)
    if parameters[1:3] == ["x1", "x2"]:
        return lambda b, x, y: getattr(b, name)(x, y)
    return (lambda b, x, y: getattr(b, name)(x)) if parameters[1] == "x" else None


CALLS = {
    name: call
    for name in xb.OPS
    if name not in ("to_numpy", "from_dlpack", "empty_like")
    and (call := _SPELT_OUT.get(name) or _plain_call(name))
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
