"""The MLX backend: devices, conversion, laziness and errors."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from functools import cache, partial
from typing import Any

import mlx.core as mx
import numpy as np

from ..._backend import Backend
from ..._core import dtypes as _dtypes
from ..._core.errors import BackendUnavailable, LinAlgError, Unsupported
from ..._core.layer import Layer
from ..._core.op import Kernel, Op, Scalar, Tensor
from .._shared.nesting import NESTING
from . import autodiff, optimizers, shortcuts, streams, transforms
from .dtypes import DTYPES, NAMES
from .native import natives
from .repairs import REPAIRS
from .repairs.metal import metal_repairs
from .tracing import NO_VALUES, is_tracing, keeping_graphs

_NO_KERNEL = re.compile(
    "[Nn]ot (yet )?(implemented|supported)|[Dd]oes not (yet )?support|[Uu]nsupported|Unable to load|NYI"
    "|must have type|must promote to|Only inexact types|[Oo]nly (real )?floating|only supported"
    "|module 'mlx.* has no attribute|Cannot calculate [VJ]|arrays with negative strides"
    "|Can only handle groups|Only supports floating|No JVP wrt"
)
_BAD_MATRIX = re.compile(r"\[Inverse::eval_cpu\]|factorization failed")


class MlxBackend(Backend):
    framework = "mlx"
    version = mx.__version__
    tensor_type = mx.array
    dtypes = tuple(DTYPES)

    def __init__(self, device: str = "cpu", mode: str | None = None) -> None:
        if device == "gpu":
            info = mx.device_info(mx.gpu) if hasattr(mx, "device_info") else mx.metal.device_info()
            self.hardware = info.get("device_name")
        super().__init__(device, mode)

    @classmethod
    def devices(cls) -> tuple[str, ...]:
        return "cpu", "gpu"

    @classmethod
    def find_device(cls, device: str | None) -> str:
        if device not in (None, "cpu", "gpu"):
            raise ValueError(f"mlx has no device {device!r}; it has cpu and gpu")
        if device == "gpu" and _gpu_obstacle():
            raise BackendUnavailable(
                f"mlx-gpu is unavailable: {_gpu_obstacle()}. Run on a Mac with Apple silicon, or use mlx-cpu"
            )
        return device or ("cpu" if _gpu_obstacle() else "gpu")

    @classmethod
    def device_of(cls, x: Tensor) -> str:
        return "gpu" if mx.default_device() == mx.gpu else "cpu"

    def dtype(self, x: Tensor) -> str:
        if not isinstance(x, mx.array):
            self._require_tensor(x, "dtype: x")
        return NAMES.get(x.dtype) or str(x.dtype).rpartition(".")[2]

    def from_host(self, array: np.ndarray) -> Tensor:
        if array.dtype.name == "bfloat16":
            return mx.view(mx.array(array.view(np.uint16)), mx.bfloat16, stream=mx.cpu)
        return mx.array(array, dtype=DTYPES[array.dtype.name])

    def to_host(self, x: Tensor) -> np.ndarray:
        bits = mx.view(x, mx.uint16, stream=mx.cpu) if x.dtype == mx.bfloat16 else x
        _evaluate([bits])  # NumPy's conversion would swallow an error
        array = np.array(bits, order="C")
        return array if bits is x else array.view(_dtypes.NUMPY["bfloat16"])

    pullback = staticmethod(autodiff.pullback)
    with_gradient = staticmethod(autodiff.with_gradient)
    _fused_step = optimizers.donating_step
    _vectorized = staticmethod(transforms.vectorized)
    _recomputing = transforms.recomputing
    _compiled = transforms.compiled

    def _natives(self) -> Mapping[str, Kernel]:
        return natives(self)

    def repairs(self) -> Sequence[Layer]:
        return metal_repairs(self, REPAIRS) if self.device == "gpu" else REPAIRS

    def _bind(self) -> None:
        super()._bind()
        if streams.has_gpu():
            streams.pin(self)

    def _shortcut(
        self, op: Op, native: Kernel, layers: dict[str, list[Layer]], checked: Kernel
    ) -> Kernel | None:
        return shortcuts.shortcut(op, native, layers, checked)

    def error_class(self, error: Exception) -> type[Exception] | None:
        native = type(error) in (ValueError, RuntimeError, AttributeError)
        if native and _BAD_MATRIX.search(str(error)):
            return LinAlgError
        return Unsupported if native and _NO_KERNEL.search(str(error)) else None

    def _peek(self, x: Tensor) -> np.ndarray | None:
        try:
            return self.to_host(x)
        except ValueError as error:
            if NO_VALUES not in str(error) or NESTING.mapping:
                raise
            return None

    def _host_view(self, x: Tensor) -> np.ndarray | None:
        if self.device != "cpu" or is_tracing():
            return None
        _evaluate([x])
        return np.asarray(x)

    _holds_what_it_reads = staticmethod(is_tracing)

    def _is_tracked(self, x: Tensor) -> bool:
        # The ordinary adapter's 16-bit ops go through float32 wherever they have a rule, traced or not.
        return self.mode is None or is_tracing()

    def _is_transposed(self, x: Tensor) -> bool:
        view = self._host_view(x)
        return view is not None and view.strides[-2] == view.itemsize < view.strides[-1]

    def _times_transposed(self, x: Tensor, y: Tensor) -> Tensor:
        # MLX copies rows that have gaps into columns, which takes longer than a few rows' product.
        return super()._times_transposed(x, self._contiguous(y) if x.shape[-2] <= 4 else y)

    def _wait(self, tensors: list[Tensor]) -> None:
        # One `mx.eval` joins its arrays on the stream of any of them, and the GPU's refuses float64.
        doubles = [x for x in tensors if x.dtype == mx.float64]
        if doubles:
            _evaluate(doubles)
            tensors = [x for x in tensors if x.dtype != mx.float64]
        _evaluate(tensors)

    def _settle(self, tensors: list[Tensor]) -> None:
        try:
            self._wait(tensors)
        except ValueError as error:
            if NO_VALUES not in str(error):
                raise

    def _adopt(self, x: Tensor, copy: bool | None) -> Tensor:
        # Buffers are never written while shared, so a new handle is a copy.
        return x.__copy__() if copy else x

    def _scalar(self, value: Scalar, dtype: str) -> Tensor:
        # mx.array takes a Python float through float32, and an int through int32.
        direct = type(value) is float and dtype == "float32"
        return mx.array(value) if direct else super()._scalar(value, dtype)


def _evaluate(tensors: list[Tensor]) -> None:
    try:
        if is_tracing():
            keeping_graphs(partial(mx.eval, tensors))
        else:
            mx.eval(tensors)
    except RuntimeError as error:
        if "in current thread" not in str(error):
            raise
        raise RuntimeError(
            "MLX computes a tensor only in the thread that asked for it, and this one is still pending. "
            "Call b.synchronize on it in that thread, before you hand it over"
        ) from error


@cache
def _gpu_obstacle() -> str | None:
    """Why MLX's GPU can't be used; None if it can."""
    if not streams.has_gpu():
        return "MLX finds no GPU"
    try:
        total: Any = mx.sum(mx.ones(4, stream=mx.gpu), stream=mx.gpu).item()
    except (RuntimeError, ValueError) as error:
        return f"a test computation failed ({error})"
    return None if total == 4 else "a test computation gave a wrong answer"


ADAPTER = MlxBackend
