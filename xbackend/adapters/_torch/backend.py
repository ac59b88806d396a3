"""The torch backend: devices, conversion and errors."""

from __future__ import annotations

import importlib.util
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from typing import Any

import numpy as np
import torch

from ..._backend import Backend
from ..._core import dtypes as _dtypes
from ..._core.errors import BackendUnavailable, LinAlgError, Unsupported
from ..._core.layer import Layer
from ..._core.op import Kernel, Op, Scalar, Tensor
from .._shared.nesting import NESTING, is_differentiating
from . import autodiff, draws, optimizers, shortcuts, transforms
from .dtypes import DTYPES, NAMES
from .eager import PLAIN, is_eager
from .native import natives
from .repairs import REPAIRS, mps, mps_host

# Copying this many ids to the host takes as long as launching a reduction of them.
_WORTH_REDUCING = 2**14
# AMX has other kernels, on which the modes have not been tried.
_HAS_BFLOAT16_VECTORS = (
    torch.backends.mkldnn.is_available()
    and torch.cpu._is_avx512_bf16_supported()
    and not torch.cpu._is_amx_tile_supported()
)
_NO_KERNEL = re.compile(
    "not implemented|not currently implemented|not supported|[uU]nsupported|does ?n[o']t support"
    "|does not have support"
    "|supports float32 only|only supports|Only float is supported|non-float"
    "|Failed to create function state object"
    "|Expected a floating point or complex|Low precision dtypes|must be either float or double dtype"
    # MPS's words, as its macOS wheel has them.
    "|(supported only|only supported|only implemented) for ([Ff]loating types|float32)|Undefined type "
    "|Not implemented for long on MPS|(MPS supports tensors with dimensions|Only up to 16-dim tensors)"
)
# Only `+raw` hands torch such operands. Elsewhere these messages come from the user's own calls.
_NO_KERNEL_FOR_DTYPES = re.compile(
    "expected scalar type|(to|must|should) have (the )?same dtype(,|$)|should be the same|mixed dtype"
    "|only support floating|could not infer output dtype|doesn't handle types|dimensions of float, double"
    "|Found dtype \\w+ but expected|negative strides are not currently supported|Can't export tensors with"
    "|^\\w+ did not match \\w+$|is not differentiable with respect to argument"
    "|to have the same type as tensor for argument|Expected weight to have type"
)


class TorchBackend(Backend):
    framework = "torch"
    version = str(torch.__version__)
    tensor_type = torch.Tensor
    _host: Backend  # on MPS, where an op goes that has no kernel there

    def __init__(self, device: str = "cpu", mode: str | None = None) -> None:
        self._place = self._placement(device)
        if device.startswith("mps"):
            self.dtypes = tuple(dtype for dtype in _dtypes.DTYPES if _dtypes.REAL_OF[dtype] != "float64")
            self.hardware = self.hardware or mps.chip()
        if self._place.type == "cuda":
            self.hardware = torch.cuda.get_device_name(self._place)
        super().__init__(device, mode)

    @staticmethod
    def _placement(device: str) -> torch.device:
        return torch.device(device if device == "cpu" or ":" in device else f"{device}:0")

    @classmethod
    def devices(cls) -> tuple[str, ...]:
        return "cpu", "mps", "cuda"

    @classmethod
    def find_device(cls, device: str | None) -> str:
        if device is None:
            return next(kind for kind in ("cuda", "mps", "cpu") if _obstacle(kind) is None)
        if not re.fullmatch(r"cpu|mps|cuda(:\d+)?", device):
            raise ValueError(f"torch has no device {device!r}; it has cpu, mps, cuda and cuda:N")
        if (obstacle := _obstacle(device)) is not None:
            raise BackendUnavailable(f"torch-{device} is unavailable: {obstacle}, or use torch-cpu")
        return device.removesuffix(":0")

    @classmethod
    def device_of(cls, x: Tensor) -> str:
        return str(x.device).removesuffix(":0")

    def dtype(self, x: Tensor) -> str:
        if not isinstance(x, torch.Tensor):
            self._require_tensor(x, "dtype: x")
        return NAMES.get(x.dtype) or str(x.dtype).removeprefix("torch.")

    def from_host(self, array: np.ndarray) -> Tensor:
        return draws.host_tensor(array).to(self._place)

    def to_host(self, x: Tensor) -> np.ndarray:
        if not torch.compiler.is_compiling() and torch._C._functorch.peek_interpreter_stack() is not None:
            # Under torch.func.grad a tensor is a wrapper without storage, and so is whatever is made of it.
            while torch._C._functorch.is_gradtrackingtensor(x):
                x = torch._C._functorch.get_unwrapped(x)
            with torch._C._DisableFuncTorch():
                return self._read(x)
        return self._read(x)

    def _for_dlpack(self, x: Tensor) -> Any:
        return x.detach().resolve_conj().resolve_neg()

    def _read(self, x: Tensor) -> np.ndarray:
        if x.dtype is torch.bfloat16:
            bits = x.detach().cpu().resolve_neg().view(torch.int16)
            return bits.numpy(force=True).view(_dtypes.NUMPY["bfloat16"]).copy()
        return x.numpy(force=True).copy()

    pullback = autodiff.pullback
    with_gradient = staticmethod(autodiff.with_gradient)
    _may_be_saved = is_differentiating
    _fused_step = optimizers.fused_step
    _vectorized = staticmethod(transforms.vectorized)
    _recomputing = staticmethod(transforms.recomputing)
    _compiled = staticmethod(transforms.compiled)

    def _may_fuse_steps(self) -> bool:
        return self.mode in (None, "invariant")

    def _natives(self) -> Mapping[str, Kernel]:
        return natives(self)

    def repairs(self) -> Sequence[Layer]:
        if self._has_triton() and self.mode is None:
            from .triton.layers import ORDINARY

            return [*REPAIRS, *ORDINARY]
        return mps.mps_repairs(self, REPAIRS) if self.device == "mps" else REPAIRS

    def _shortcut(
        self, op: Op, native: Kernel, layers: dict[str, list[Layer]], checked: Kernel
    ) -> Kernel | None:
        if self.device == "mps":
            return None if self.mode == "raw" else mps_host.shortcut(self, op, native, layers, checked)
        if self.mode == "invariant" and op.name in ("matmul", "bmm", "linear") and self._has_triton():
            from .triton.matmul import shortcut

            return None if self._custom_ops else shortcut(op.name, checked)
        return shortcuts.shortcut(op, native, layers, checked)

    def error_class(self, error: Exception) -> type[Exception] | None:
        if isinstance(error, torch.linalg.LinAlgError):
            return LinAlgError
        if self.mode == "raw" and _NO_KERNEL_FOR_DTYPES.search(str(error)):
            return Unsupported
        if type(error) in (RuntimeError, NotImplementedError, TypeError) and _NO_KERNEL.search(str(error)):
            return Unsupported
        return None

    def _peek(self, x: Tensor) -> np.ndarray | None:
        if (
            torch.compiler.is_compiling()
            or x.is_meta
            or (x.is_cuda and torch.cuda.is_current_stream_capturing())
        ):
            return None
        try:
            return self.to_host(x)
        except RuntimeError:
            # The tensors inside torch.func.vmap have no storage.
            if not torch._C._functorch.is_functorch_wrapped_tensor(x):
                raise
        # Under ours a check sees the whole batch. One that needs a single sample raises, and we loop.
        if not NESTING.mapping:
            return None
        with torch._C._DisableFuncTorch():
            return self._read(autodiff.levels(x)[-1])

    def _host_view(self, x: Tensor) -> np.ndarray | None:
        is_constant = is_eager() and type(x) in PLAIN and not self._is_tracked(x)
        # A dispatch mode may be recording a graph.
        is_alone = is_constant and x.is_cpu and not torch._C._len_torch_dispatch_stack()
        return np.from_dlpack(self._for_dlpack(x)) if is_alone else None

    def _peek_extremes(self, x: Tensor) -> np.ndarray | None:
        is_long = is_eager() and self.device != "mps" and x.numel() > _WORTH_REDUCING
        return self._peek(torch.stack(x.aminmax()) if is_long else x)

    def _constant(self, fn: Kernel) -> Kernel:
        return torch.compiler.assume_constant_result(fn)

    @contextmanager
    def _isolation(self) -> Iterator[None]:
        with ExitStack() as stack:
            stack.enter_context(torch._C._DisableFuncTorch())
            stack.enter_context(torch.inference_mode(False))
            stack.enter_context(torch.enable_grad())
            stack.enter_context(self._full_precision())
            stack.enter_context(super()._isolation())
            if torch._C._autograd._saved_tensors_hooks_is_enabled():
                # Activation checkpointing counts the tensors that are saved.
                stack.enter_context(torch.autograd.graph.saved_tensors_hooks(torch.detach, lambda x: x))
            yield

    def _full_precision(self) -> AbstractContextManager[Any]:
        kind = self._place.type
        return torch.autocast(kind, enabled=False) if torch.is_autocast_enabled(kind) else nullcontext()

    def _stand_in(self, x: Any, error: Exception) -> Any:
        if self.is_tensor(x) and "Inference tensors cannot be saved" in str(error) and x.is_inference():
            return x.clone()
        return x

    def _has_triton(self) -> bool:
        return self._place.type == "cuda" and importlib.util.find_spec("triton") is not None

    def _invariant_matmul(self) -> Kernel | None:
        if not self._has_triton():
            return None
        from .triton.matmul import matmul

        return matmul

    def _invariant_layers(self) -> Sequence[Layer]:
        if not self._has_triton():
            return ()
        from .triton.layers import INVARIANT

        return INVARIANT

    def _has_bfloat16_products(self) -> bool:
        return self.device == "cpu" and _HAS_BFLOAT16_VECTORS and torch.backends.mkldnn.enabled

    def _threads(self) -> int:
        return torch.get_num_threads()

    def _is_tracked(self, x: Tensor) -> bool:
        return autodiff.is_tracked(x)

    def _is_transposed(self, x: Tensor) -> bool:
        return bool(x.stride(-2) == 1 and x.stride(-1) > 1)

    def _contiguous(self, x: Tensor) -> Tensor:
        # An axis of length 1 may have any stride in a contiguous tensor, and BLAS calls follow the strides.
        return x.contiguous().view(-1).view(x.shape) if 1 in x.shape else x.contiguous()

    def _wait(self, tensors: list[Tensor]) -> None:
        if self._place.type == "cuda":
            torch.cuda.synchronize(self._place)
        elif self._place.type == "mps":
            torch.mps.synchronize()

    def _move(self, x: Tensor, place: torch.device) -> Tensor:
        """`x` on the device or the host, differentiably."""
        return x.to(place)

    def _adopt(self, x: Tensor, copy: bool | None) -> Tensor:
        if copy is False and x.device != self._place:
            raise ValueError(f"asarray: moving from {x.device} to {self.device} needs a copy")
        return x.to(self._place, copy=bool(copy))

    def _scalar(self, value: Scalar, dtype: str) -> Tensor:
        if torch.compiler.is_compiling() and isinstance(value, (int, float)) and dtype in _dtypes.FLOATS:
            # As a factor, a number that changes between calls is an input of the graph, not a new graph.
            return torch.ones((), dtype=DTYPES[dtype], device=self._place) * value
        size = max(abs(value.real), abs(value.imag)) if isinstance(value, complex) else abs(value)
        if dtype in _dtypes.INEXACTS and size > 65504:
            # torch refuses a number that rounds to infinity.
            wide = torch.complex128 if dtype in _dtypes.COMPLEXES else torch.float64
            return torch.full((), value, dtype=wide, device="cpu").to(DTYPES[dtype]).to(self._place)
        return torch.full((), value, dtype=DTYPES[dtype], device=self._place)

    def _from_data(self, x: Any, dtype: str | None) -> Tensor:
        if torch.compiler.is_compiling() and isinstance(x, (list, tuple, int, float, complex)):
            return torch.tensor(x, dtype=DTYPES.get(dtype or ""), device=self._place)
        if torch.compiler.is_compiling() and isinstance(x, np.ndarray):
            return torch.as_tensor(x).to(self._place, DTYPES.get(dtype or ""), copy=True)
        return super()._from_data(x, dtype)

    def _draw_on_host(self, *request: Any) -> Tensor:
        if torch.compiler.is_compiling():
            return draws.draw(*request).to(self._place)
        return super()._draw_on_host(*request)

    def _hash_keys(self, words: list[int]) -> Sequence[Any]:
        if torch.compiler.is_compiling():
            return draws.keys(words).to(self._place).unbind()
        return super()._hash_keys(words)


def _obstacle(device: str) -> str | None:
    """Why `device` can't be used, and the cure; None if it can."""
    if device == "cpu":
        return None
    if device == "mps" and not torch.backends.mps.is_available():
        return "torch finds no Apple GPU. Run on a Mac with Apple silicon"
    if device.startswith("cuda") and not torch.cuda.is_available():
        built = torch.version.cuda is not None
        return (
            "torch finds no NVIDIA GPU. Check the driver"
            if built
            else "this torch has no CUDA. Install a CUDA build"
        )
    try:
        # A virtual machine can report a GPU on which nothing can be allocated.
        total = torch.ones(4, dtype=torch.float32, device=device).sum().item()
    except RuntimeError as error:
        return f"a test computation failed ({str(error).splitlines()[0]}). Choose a working GPU"
    return None if total == 4 else "a test computation gave a wrong answer. Choose a working GPU"


ADAPTER = TorchBackend
