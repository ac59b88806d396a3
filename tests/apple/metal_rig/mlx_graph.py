"""Running a function of MLX's arrays on Metal's kernels, one primitive at a time.

MLX itself says, by `export_function`, which primitives a call or its gradient consists of. Those that only
move data are done by NumPy.
"""

import re

import ml_dtypes
import mlx.core as mx
import numpy as np
from mlx.core import eval as evaluate
from mlx.core import view

from . import mlx_fused
from .gpu import blank, dense
from .mlx_products import matmul
from .mlx_reductions import arg_reduce, reduce, type_name
from .scans import scan

_UNARY = (
    "Abs ArcCos ArcCosh ArcSin ArcSinh ArcTan ArcTanh Ceil Conjugate Cos Cosh Erf Exp Expm1 Floor Imag Log "
    "Log1p LogicalNot Negative Real Round Sigmoid Sign Sin Sinh Sqrt Square Tan Tanh"
)
_BINARY = (
    "Add ArcTan2 Divide Equal FloorDivide Greater GreaterEqual Less LessEqual LogAddExp LogicalAnd LogicalOr "
    "Maximum Minimum Multiply NotEqual Power Remainder Subtract"
)
# The kernels of one primitive, by its argument.
_VARIANTS = {"Log": ("Log2", "Log10", "Log"), "Sqrt": ("Sqrt", "Rsqrt"), "Equal": ("Equal", "NaNEqual")}
_REDUCTIONS = ("and", "or", "sum", "prod", "min", "max")
_SCANS = ("max", "min", "sum", "prod", "logaddexp")


class NoKernel(Exception):
    """What a Mac reports at `mx.eval`."""


def to_numpy(x):
    """With its strides, which choose a product's kernel."""
    bits = view(x, mx.uint16, stream=mx.cpu) if x.dtype == mx.bfloat16 else x
    evaluate(bits)
    array = np.asarray(memoryview(bits))
    return array if bits is x else array.view(ml_dtypes.bfloat16)


def from_numpy(array):
    if array.dtype == ml_dtypes.bfloat16:
        return view(mx.array(dense(array).view(np.uint16)), mx.bfloat16, stream=mx.cpu)
    return mx.array(dense(array))


def _elementwise(primitive):
    def launch(gpu, shape, dtype, inputs, *variant):
        name, out = _VARIANTS[primitive][variant[0]] if variant else primitive, blank(shape, dtype)
        if len(inputs) == 1:
            name, buffers = f"v_{name}{type_name(inputs[0])}{type_name(out)}", ("in", "out")
        else:
            name, buffers = f"{'vv' if len(inputs) == 2 else 'v'}_{name}{type_name(inputs[1])}", "abcd"
        if not gpu.has(name):
            raise NoKernel(f"[metal::Device] Unable to load function {name}")
        gpu.run_each(
            name, out.size, size=out.size, **dict(zip(buffers, [*map(dense, inputs), out], strict=False))
        )
        return out

    return launch


def _scan(gpu, shape, dtype, inputs, op, axis, reverse, inclusive):
    kinds = f"{type_name(inputs[0])}_{dtype.name}"
    name = f"scan_{'reverse_' * reverse}{'in' if inclusive else 'ex'}clusive_{_SCANS[op]}_{kinds}"
    return scan(gpu, f"contig_{name}", f"strided_{name}", *inputs, axis, dtype)


_KERNELS = {name: _elementwise(name) for name in f"{_UNARY} {_BINARY} Select".split()} | {
    "Reduce": lambda gpu, _, dtype, xs, op, axes: reduce(gpu, _REDUCTIONS[op], *xs, axes, dtype),
    "ArgReduce": lambda gpu, _, dtype, xs, op, axis: arg_reduce(gpu, ("argmin", "argmax")[op], *xs, axis),
    "Scan": _scan,
    "Softmax": lambda gpu, _, dtype, xs, precise: mlx_fused.softmax(gpu, *xs, precise),
    "LogSumExp": lambda gpu, _, dtype, xs: mlx_fused.logsumexp(gpu, *xs),
    "Matmul": lambda gpu, _, dtype, xs: matmul(gpu, *xs),
    "AddMM": lambda gpu, _, dtype, xs, alpha, beta: matmul(gpu, *xs, alpha, beta),
}


def _slices(starts, stops, strides):
    return tuple(map(slice, starts, stops, strides))


def _updated(shape, dtype, inputs, how, *region):
    out = inputs[0].copy()
    out[_slices(*region)] = inputs[1]
    return out


def _cast(shape, dtype, inputs, *_):
    return (inputs[0] if dtype.kind in "cb" else inputs[0].real).astype(dtype)


_SAME_ELEMENTS = "Copy ExpandDims Flatten Full Reshape Squeeze StopGradient Unflatten"
_MOVES = dict.fromkeys(_SAME_ELEMENTS.split(), lambda shape, _, xs, *arguments: xs[0].reshape(shape)) | {
    "AsType": _cast,
    "Broadcast": lambda shape, _, xs, *arguments: np.broadcast_to(xs[0], shape),
    "Transpose": lambda shape, _, xs, axes: xs[0].transpose(axes),
    "Concatenate": lambda shape, _, xs, axis: np.concatenate(xs, axis),
    "Slice": lambda shape, _, xs, *region: xs[0][_slices(*region)],
    "SliceUpdate": _updated,
    "Arange": lambda shape, dtype, _, start, stop, step: (start + step * np.arange(*shape)).astype(dtype),
}
# SliceUpdate's first argument where it replaces, and doesn't combine.
_REPLACES = 4


def _numpy_dtype(dtype):
    return np.dtype(str(dtype).rpartition(".")[2])


def traced(fn, arrays):
    """The graph of `fn(*arrays)`, which is a list of arrays; None if the rig can't run it."""
    events = []
    try:
        mx.export_function(events.append, fn, *arrays)
    except ValueError as error:
        if not re.search("Unable to get state for primitive|uncaptured inputs", str(error)):
            raise
        return None
    steps = [event for event in events if event["type"] == "primitive"]
    return _Graph(events, steps) if all(map(_can_run, steps)) else None


def _can_run(step):
    if any(0 in shape or dtype == mx.float64 for _, shape, dtype in [*step["inputs"], *step["outputs"]]):
        return False
    if step["name"] == "SliceUpdate":
        return step["arguments"][0] == _REPLACES
    return step["name"] in _KERNELS or step["name"] in _MOVES


class _Graph:
    def __init__(self, events, steps):
        parts = {event["type"]: event.get(event["type"]) for event in events}
        self._inputs, self._outputs = ([name for name, *_ in parts[side]] for side in ("inputs", "outputs"))
        self._constants = {name: to_numpy(x) for name, x in parts["constants"]}
        self._steps = steps
        self.has_kernels = any(step["name"] in _KERNELS for step in steps)
        self.broadcasts = any(step["name"] == "Broadcast" for step in steps)

    def run(self, gpu, *arrays):
        values = self._constants | dict(zip(self._inputs, arrays, strict=True))
        for step in self._steps:
            ((name, shape, dtype),) = step["outputs"]
            given = shape, _numpy_dtype(dtype), [values[x] for x, *_ in step["inputs"]], *step["arguments"]
            kind = step["name"]
            values[name] = np.asarray(
                _KERNELS[kind](gpu, *given) if kind in _KERNELS else _MOVES[kind](*given)
            )
        return [values[name] for name in self._outputs]
