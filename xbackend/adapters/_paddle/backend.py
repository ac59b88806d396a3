"""The Paddle backend: devices, conversion and errors."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping, Sequence

import numpy as np
import paddle

from ..._backend import Backend
from ..._core import dtypes as _dtypes
from ..._core.errors import BackendUnavailable, LinAlgError, Unsupported
from ..._core.layer import Layer, release
from ..._core.op import Kernel, Op, Scalar, Tensor
from .._shared.nesting import NESTING, is_differentiating
from . import autodiff, optimizers, shortcuts, transforms
from .dtypes import DTYPES, NAMES
from .native import natives
from .repairs import REPAIRS

_NO_KERNEL = re.compile(
    r"is not registered|\(Unimplemented\)|doesn't have any grad ?op|[Nn]ot support|[Uu]nsupported"
    r"|[Oo]nly support|type of data we are trying to retrieve|in list isn't consistent|Can't constructs a"
    r"|data type of '.*' in \w+ must be|module 'paddle.* has no attribute|incompatible array data type"
    r"|tensor's dtype must be float32 or float64|output_padding should not be greater|can not be None in AREA"
)
_BAD_MATRIX = re.compile("is not invertible|decomposition was not successful|singular")
_LENDS_VIEWS = release(paddle.__version__) >= (3, 3)


class PaddleBackend(Backend):
    framework = "paddle"
    version = paddle.__version__
    tensor_type = paddle.Tensor
    dtypes = tuple(DTYPES)
    _most_axes = 8

    def __init__(self, device: str = "cpu", mode: str | None = None) -> None:
        if device == "cpu":
            self._place = paddle.CPUPlace()
        else:
            self._place = paddle.CUDAPlace(int(device.partition(":")[2] or 0))
            self.hardware = paddle.device.cuda.get_device_name(self._place)
        super().__init__(device, mode)

    @classmethod
    def devices(cls) -> tuple[str, ...]:
        return "cpu", "gpu"

    @classmethod
    def find_device(cls, device: str | None) -> str:
        count = paddle.device.cuda.device_count() if paddle.is_compiled_with_cuda() else 0
        device = device or ("gpu" if count else "cpu")
        if not re.fullmatch(r"cpu|gpu(:\d+)?", device):
            raise ValueError(f"paddle has no device {device!r}; it has cpu, gpu and gpu:N")
        if device != "cpu" and int(device.partition(":")[2] or 0) >= count:
            raise BackendUnavailable(
                f"paddle-{device} is unavailable: Paddle finds {count} NVIDIA GPUs. "
                "Install paddlepaddle-gpu on a machine with one, or use paddle-cpu"
            )
        return device.removesuffix(":0")

    @classmethod
    def device_of(cls, x: Tensor) -> str:
        return f"gpu:{x.place.gpu_device_id()}".removesuffix(":0") if x.place.is_gpu_place() else "cpu"

    def dtype(self, x: Tensor) -> str:
        if not isinstance(x, paddle.Tensor):
            self._require_tensor(x, "dtype: x")
        return NAMES.get(id(x.dtype)) or str(x.dtype).rpartition(".")[2]

    def from_host(self, array: np.ndarray) -> Tensor:
        # To Paddle, NumPy's uint16 is bfloat16.
        bits = array.view(np.uint16) if array.dtype.name == "bfloat16" else array
        return paddle.base.core.eager.Tensor(bits, self._place)

    def to_host(self, x: Tensor) -> np.ndarray:
        # `numpy` copies all the memory that x is a view of, such as the dataset behind a batch.
        array = np.asarray((paddle.assign(x.detach()) if _is_a_small_part(x) else x).numpy(), order="C")
        return array.view(_dtypes.NUMPY["bfloat16"]) if x.dtype == paddle.bfloat16 else array

    pullback = autodiff.pullback
    with_gradient = staticmethod(autodiff.with_gradient)
    _may_be_saved = is_differentiating
    _fused_step = staticmethod(optimizers.fused_step)
    _recomputing = transforms.recomputing

    def _natives(self) -> Mapping[str, Kernel]:
        return natives(self)

    def repairs(self) -> Sequence[Layer]:
        return REPAIRS

    def _shortcut(
        self, op: Op, native: Kernel, layers: dict[str, list[Layer]], checked: Kernel
    ) -> Kernel | None:
        return shortcuts.shortcut(op, native, layers, checked)

    def error_class(self, error: Exception) -> type[Exception] | None:
        native = type(error) in (
            ValueError,
            RuntimeError,
            NotImplementedError,
            TypeError,
            AttributeError,
            OSError,
        )
        if native and _BAD_MATRIX.search(str(error)):
            return LinAlgError
        return Unsupported if native and _NO_KERNEL.search(str(error)) else None

    def _is_tracked(self, x: Tensor) -> bool:
        return not x.stop_gradient and paddle.is_grad_enabled()

    def _host_view(self, x: Tensor) -> np.ndarray | None:
        is_constant = paddle.in_dynamic_mode() and not self._is_tracked(x)
        return np.from_dlpack(x.detach()) if is_constant and self.device == "cpu" and _LENDS_VIEWS else None

    def _is_transposed(self, x: Tensor) -> bool:
        # To ask for the strides of an empty tensor can end the process.
        return bool(0 not in x.shape and x.strides[-2] == 1 and x.strides[-1] > 1)

    def _times_transposed(self, x: Tensor, y: Tensor) -> Tensor:
        # Paddle closes the gaps between rows an element at a time, which takes longer than a thin product.
        if not y.is_contiguous() and (view := self._host_view(y)) is not None:
            y = paddle.from_dlpack(_aligned_copy(view))
        return paddle.matmul(x, y, transpose_y=True)

    def _contiguous(self, x: Tensor) -> Tensor:
        return x if x.is_contiguous() else paddle.assign(x.contiguous())

    def _wait(self, tensors: list[Tensor]) -> None:
        if self.device != "cpu":
            paddle.device.synchronize(self._place)

    def _scalar(self, value: Scalar, dtype: str) -> Tensor:
        # Four times as fast as a NumPy array, but the value passes through a float.
        if dtype in ("float32", "int64") and type(value) in (int, float) and abs(value) < 2**53:
            return paddle._C_ops.full([], value, DTYPES[dtype], self._place)
        return super()._scalar(value, dtype)

    def _adopt(self, x: Tensor, copy: bool | None) -> Tensor:
        if self.device_of(x) == self.device:
            if copy and NESTING.again and self.mode != "raw" and (dtype := self.dtype(x)) in _dtypes.HALVES:
                # 16-bit gradients that have a graph can't be added, so this reader's goes by float32 too.
                return self.astype(self.astype(x, "float32"), dtype)
            return paddle.assign(x) if copy else x
        if copy is False:
            raise ValueError(f"asarray: moving from {self.device_of(x)} to {self.device} needs a copy")
        return x.to(self._place)


def _aligned_copy(array: np.ndarray) -> np.ndarray:
    """A BLAS may add in another order where its operand starts off a cache line."""
    room = np.empty(array.nbytes + 64, np.uint8)
    copy = np.ndarray(array.shape, array.dtype, room, -room.ctypes.data % 64)
    copy[...] = array
    return copy


def _is_a_small_part(x: Tensor) -> bool:
    if not (hasattr(x, "_holder_size") and x._is_initialized()):  # Paddle 3.0 can't tell
        return False
    return bool(x._holder_size() > 2 * math.prod(x.shape) * x.element_size() + 4096)


ADAPTER = PaddleBackend
