"""MLX as on a Mac, mocked over its CPU build: a GPU that is the default device, and that GPU's refusals.

Every function of mlx.core and every operator of its arrays is wrapped, to see which device it was given.
The mock can't see inside MLX's gradients, so it knows only the gaps there that `_gap_at_eval` lists.
"""

from collections import Counter
from contextlib import ExitStack, contextmanager
from unittest import mock

import mlx.core as mx
import numpy as np
from simulated_suite import with_cpu_repairs

import xbackend as xb
from xbackend._ops.linalg import LAPACK_OPS
from xbackend.adapters._mlx import backend as adapter

_OPERATORS = (
    "add sub mul truediv floordiv mod pow matmul neg abs invert and or xor eq ne lt le gt ge "
    "radd rsub rmul rtruediv rpow getitem setitem"
)
METHODS = [f"__{name}__" for name in _OPERATORS.split()]
METHODS += ["astype", "reshape", "transpose", "sum", "max", "min", "mean"]
LAPACK = [*LAPACK_OPS, "lu"]
PRODUCTS = ("matmul", "addmm", "tensordot", "einsum", "conv2d", "scaled_dot_product_attention", "__matmul__")


def _leaves(values):
    for value in values:
        if isinstance(value, (list, tuple)):
            yield from _leaves(value)
        else:
            yield value


def _has(values, *dtypes):
    found = (x.dtype if isinstance(x, mx.array) else x for x in _leaves(values))
    return any(isinstance(dtype, mx.Dtype) and dtype in dtypes for dtype in found)


def _is_op(name, fn):
    signatures = str(getattr(fn, "__nb_signature__", ""))
    return "stream" in signatures and "stream" not in name and name != "synchronize"


class _Scatter:
    """What `x.at` gives."""

    def __init__(self, metal, x, at):
        self.metal, self.x, self.at = metal, x, at

    def __getitem__(self, index):
        return _Scatter(self.metal, self.x, self.at[index])

    def add(self, values):
        return self.metal.wrapped("scatter_add", lambda _, values: self.at.add(values))(self.x, values)


class Metal:
    def __init__(self):
        self.default, self.calls = mx.gpu, Counter()
        self.tf32, self.lacks = False, ()
        self.stand_ins, self._broken, self._differentiating = {}, [], 0
        self._pending, self._real_stream = {}, mx.stream

    def on_the_real_cpu(self, fn):
        """On a Mac the real default is a GPU, which must get nothing, whatever the mock's device is."""

        def call(*args, **kwargs):
            with self._real_stream(mx.cpu):
                return fn(*args, **kwargs)

        return call

    def wrapped(self, name, real):
        fn = self.on_the_real_cpu(real)

        def call(*args, **kwargs):
            device = kwargs.pop("stream", None) or self.default
            self.calls["gpu" if device == mx.gpu else "cpu", name] += 1
            if device != mx.gpu:
                return fn(*args, **kwargs)
            self._refuse(name, [*args, *kwargs.values()])
            if self.tf32 and name in PRODUCTS:
                args = [self._in_tf32(x) for x in args]
            out = self.compute(name, fn, args, kwargs)
            if (gap := self._gap_at_eval(name, args)) is not None:
                self._broken.append(gap)
            self._pending[id(out)] = out
            return out

        self.stand_ins[id(real)] = call
        return call

    def compute(self, name, fn, args, kwargs):
        """What the GPU gives for a call that it accepts."""
        return fn(*args, **kwargs)

    def _refuse(self, name, values):
        if _has(values, mx.float64):
            raise ValueError(f"[{name}] float64 is not supported on the GPU")
        spectral = name == "norm" and values[1] in (2, -2, "nuc") and isinstance(values[2], tuple)
        if name in LAPACK or spectral:
            raise ValueError(f"[linalg::{name}] This op is not yet supported on the GPU.")
        scatters = name in ("eye", "__setitem__") and _has(values, mx.int64, mx.uint64, mx.complex64)
        if scatters or (name == "scatter_add" and _has(values[:1], mx.int64, mx.uint64)):
            raise ValueError("[scatter] GPU scatter does not yet support this type for the input or updates.")

    def _gap_at_eval(self, name, args):
        if name in ("arcsinh", "arccosh", "arctanh", *self.lacks) and _has(args, mx.complex64):
            return f"[metal::Device] Unable to load function v_{name}complex64"
        scatters = name == "put_along_axis" or (name == "take_along_axis" and self._differentiating)
        if scatters and _has(args[:1], mx.complex64):
            return "[ScatterAxis::eval_gpu] Does not support complex64"
        return None

    def _in_tf32(self, x):
        if not (isinstance(x, mx.array) and x.dtype == mx.float32):
            return x
        with self.stream(mx.cpu):
            bits = mx.view(mx.stop_gradient(x), mx.uint32) & mx.array(np.uint32(0xFFFFE000))
            return x + (mx.view(bits, mx.float32) - mx.stop_gradient(x))

    @contextmanager
    def stream(self, device):
        before, self.default = self.default, device
        try:
            yield
        finally:
            self.default = before

    def evaluating(self, real):
        def evaluate(*arrays):
            broken, self._broken, pending, self._pending = self._broken, [], self._pending, {}
            if _has(arrays, mx.float64) and any(id(x) in pending for x in _leaves(arrays)):
                raise ValueError("float64 is not supported on the GPU")
            if broken:
                raise RuntimeError(broken[0])
            return self.on_the_real_cpu(real)(*arrays)

        return evaluate

    def differentiating(self, real):
        def transform(fn, primals, seeds):
            if self.default == mx.gpu:
                self._refuse("copy", primals)
            self._differentiating += 1
            try:
                return self.on_the_real_cpu(real)(fn, primals, seeds)
            finally:
                self._differentiating -= 1

        return transform

    def backend(self, device, mode=None, hardware="Simulated M1", version=mx.__version__, cpu_repairs=True):
        """A new backend, which has probed nothing yet."""
        metal = self

        class SimulatedMetal(adapter.MlxBackend):
            simulated = True

            def repairs(self):
                return with_cpu_repairs(super().repairs()) if cpu_repairs else super().repairs()

            def _natives(self):
                # The tables took some of MLX's functions before they were wrapped.
                return {name: metal.stand_ins.get(id(fn), fn) for name, fn in super()._natives().items()}

        SimulatedMetal.version = version
        with mock.patch.object(mx, "device_info", lambda *_: {"device_name": hardware}, create=True):
            b = SimulatedMetal(device, mode)
            b._twins |= {twin: SimulatedMetal(device, twin) for twin in ("raw", None) if twin != mode}
        return b


@contextmanager
def simulated_metal(metal=None):
    # The registry keeps what it makes, so it must not first meet MLX under the mock.
    xb.get_backend("mlx-cpu"), xb.get_backend("mlx-cpu+raw")
    metal, at = metal or Metal(), mx.array.at
    with ExitStack() as stack:

        def patch(owner, name, value):
            stack.enter_context(mock.patch.object(owner, name, value, create=True))

        for module in (mx, mx.linalg, mx.fast):
            for name, fn in list(vars(module).items()):
                if _is_op(name, fn):
                    patch(module, name, metal.wrapped(fn.__name__, fn))
        for name in METHODS:
            patch(mx.array, name, metal.wrapped(name, getattr(mx.array, name)))
        patch(mx.array, "at", property(lambda x: _Scatter(metal, x, at.__get__(x))))
        patch(mx, "stream", metal.stream)
        patch(mx, "default_device", lambda: metal.default)
        patch(mx, "device_count", lambda device: 1)
        patch(mx, "eval", metal.evaluating(mx.eval))
        patch(mx, "vjp", metal.differentiating(mx.vjp))
        patch(mx, "jvp", metal.differentiating(mx.jvp))
        patch(adapter, "_gpu_obstacle", adapter._gpu_obstacle.__wrapped__)
        yield metal
