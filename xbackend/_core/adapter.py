"""What an adapter tells the interface about its framework, apart from its ops: a class for each job.

Every member has a default. A plug-in defines the public ones that it needs; the private ones serve our
adapters. An op that an adapter may speed up keeps that hook in its family, as `_fused_step` is in training.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from . import dtypes as _dtypes
from .errors import Unsupported
from .op import Kernel, Op, Scalar, Tensor

if TYPE_CHECKING:
    from .._backend import Backend
    from .layer import Layer


class Identity:
    """Which framework this is, and where it runs."""

    framework: ClassVar[str]
    version: str = "0"
    hardware: str | None = None
    simulated: bool = False

    @classmethod
    def find_device(cls, device: str | None) -> str:
        """The name of `device`, or of the best one present for None. Raises BackendUnavailable."""
        if device not in (None, "cpu"):
            raise ValueError(f"{cls.framework} has no device {device!r}; it has cpu")
        return "cpu"

    @classmethod
    def devices(cls) -> tuple[str, ...]:
        """Every kind of device that the framework can have, whether or not it is present."""
        return ("cpu",)

    @classmethod
    def device_of(cls, x: Tensor) -> str:
        """The device that holds `x`."""
        return "cpu"


class Tensors:
    """The framework's tensors: telling them, making them, reading them and waiting for them."""

    tensor_type: ClassVar[type]
    dtypes: tuple[str, ...] = _dtypes.DTYPES
    _most_axes = 16  # as on MPS

    def is_tensor(self, x: Any) -> bool:
        """Whether `x` is a tensor of this framework."""
        return isinstance(x, self.tensor_type)

    def dtype(self, x: Tensor) -> str:
        """The name of `x`'s dtype."""
        return _dtypes.known(str(x.dtype).rpartition(".")[2])

    def shape(self, x: Tensor) -> tuple[int, ...]:
        """The shape of `x`, as a tuple."""
        return tuple(x.shape)

    def from_host(self, array: np.ndarray) -> Tensor:
        """A tensor with the bits of `array`, which is contiguous and which nobody else holds."""
        raise NotImplementedError(f"{type(self).__name__} must define from_host")

    def to_host(self, x: Tensor) -> np.ndarray:
        """A new NumPy array with the bits of `x`."""
        return np.array(x)

    def _for_dlpack(self, x: Tensor) -> Any:
        """An object with the values of `x` and a `__dlpack__`: `x` itself, if it can lend its memory."""
        return self.to_host(x)

    def _peek(self, x: Tensor) -> np.ndarray | None:
        """The values of `x`, or None under compilation."""
        return self.to_host(x)

    def _host_view(self, x: Tensor) -> np.ndarray | None:
        """The memory of `x` to read, if it is a CPU's, and nothing follows what is computed from it."""
        return None

    def _peek_extremes(self, x: Tensor) -> np.ndarray | None:
        """As `_peek`, but of the values only the least and the greatest need be there."""
        return self._peek(x)

    def _holds_what_it_reads(self) -> bool:
        """Whether a `_peek` now would keep all that the value was computed from until a transform ends."""
        return False

    def _adopt(self, x: Tensor, copy: bool | None) -> Tensor:
        """The framework's own `x` on this backend's device, differentiably."""
        return self.from_host(self.to_host(x)) if copy else x

    def _scalar(self, value: Scalar, dtype: str) -> Tensor:
        """`value` as a 0-d tensor."""
        with np.errstate(over="ignore"):
            return self.from_host(np.asarray(value).astype(_dtypes.NUMPY[dtype]))

    def _wait(self, tensors: list[Tensor]) -> None:
        """Return once `tensors` are computed."""

    def _settle(self, tensors: list[Tensor]) -> None:
        """Start computing `tensors`, so that a loop of steps leaves no growing graph behind."""


class Differentiation(Identity):
    """The two things on which `backward`, `vjp`, `jvp` and `custom_vjp` are built."""

    def pullback(
        self,
        fn: Callable[..., tuple[list[Tensor], list[Tensor]]],
        inputs: list[Tensor],
        cotangents: list[Tensor],
    ) -> tuple[list[Tensor], list[Tensor | None]]:
        """Reverse mode: `fn(*inputs)` gives (outputs, kept). Returns kept, and gradients or Nones.

        There is a cotangent for each output, and a gradient for each input. A complex gradient is the
        conjugate of the derivative, as in torch. Calls must nest, since `jvp` is a pullback of a pullback.
        """
        raise Unsupported(f"{self.framework} has no automatic differentiation")

    def with_gradient(
        self,
        forward: Callable[..., tuple[Tensor, ...]],
        backward: Callable[..., Sequence[Tensor | None]],
        inputs: list[Tensor],
    ) -> Sequence[Tensor]:
        """`forward(*inputs)`, whose gradients are `backward(inputs, outputs, cotangents)`.

        `backward` gets a cotangent for every output, and gives a gradient or None for each input.
        """
        return forward(*inputs)

    def _is_tracked(self, x: Tensor) -> bool:
        """Whether a gradient may be asked of `x`."""
        return True

    def _may_be_saved(self) -> bool:
        """Whether a gradient being taken may hold any tensor, which a write must then leave alone."""
        return False


class Tables:
    """What binding reads when a backend is made, and what the framework's errors mean."""

    def repairs(self) -> Sequence[Layer]:
        """The `xbackend.repairs.Repair`s for this framework, from the innermost out."""
        return ()

    def error_class(self, error: Exception) -> type[Exception] | None:
        """Unsupported or LinAlgError, where the framework's `error` means that."""
        return None

    def _natives(self) -> Mapping[str, Kernel]:
        """Each op's native spelling, as a kernel. A plug-in defines methods instead."""
        return {}

    def _shortcut(
        self, op: Op, native: Kernel, layers: dict[str, list[Layer]], checked: Kernel
    ) -> Kernel | None:
        """A one-frame form of `op`: `native` where none of a dtype's `layers` is needed, else `checked`."""
        return None


class Isolation:
    """Keeping the framework's compilers, transforms and contexts from our probes and exact arithmetic."""

    def _constant(self, fn: Kernel) -> Kernel:
        """`fn`, which takes and gives constants, in a form that a compiler runs instead of tracing."""
        return fn

    def _isolation(self) -> AbstractContextManager[Any]:
        """A block for a probe, in which kernels run on real values, as if nothing else were going on."""
        return nullcontext()

    def _full_precision(self) -> AbstractContextManager[Any]:
        """A block in which the framework narrows no operand of its own accord."""
        return nullcontext()

    def _stand_in(self, x: Any, error: Exception) -> Any:
        """An equal tensor, if the context in which the argument `x` was made caused `error`; else `x`."""
        return x


class ProductKernels:
    """What the modes' matrix products need to know of memory, threads and the device's kernels."""

    def _invariant_matmul(self) -> Kernel | None:
        """The device's `matmul(a, b, wide=False)` that is batch-invariant by construction, if it has one."""
        return None

    def _invariant_layers(self) -> Sequence[Layer]:
        """The device's fused kernels that are batch-invariant by construction, to lie over the mode's ops."""
        return ()

    def _has_bfloat16_products(self) -> bool:
        """Whether bfloat16 products now run on a CPU's own instructions, and sum in float32."""
        return False

    def _threads(self) -> int:
        """How many threads the CPU's kernels use now; 0 where that is fixed when the process starts."""
        return 0

    def _is_transposed(self, x: Tensor) -> bool:
        """Whether each matrix of `x` is known to lie in memory column by column."""
        return False

    def _times_transposed(self: Backend, x: Tensor, y: Tensor) -> Tensor:
        """x @ yᵀ, without a copy of `y`."""
        return self.matmul(x, self.matrix_transpose(y))

    def _contiguous(self: Backend, x: Tensor) -> Tensor:
        """`x`, lying in memory row by row without gaps."""
        return self.reshape(self.reshape(x, (math.prod(x.shape),)), tuple(x.shape))


class Adapter(Tensors, Differentiation, Tables, Isolation, ProductKernels):
    """All the groups, and the checks and the cast that ops build on them. No adapter overrides these."""

    def _cast(self: Backend, x: Tensor, dtype: str) -> Tensor:
        """`astype` without its checks, and without a copy where the dtype stays."""
        source = self.dtype(x)
        if source == dtype:
            return x
        if source in _dtypes.COMPLEXES or self.mode == "raw":
            return self.astype(x, dtype, copy=False)
        # The frameworks' other dtypes, such as torch's float8, convert like integers.
        kernels = self._kernels["astype"]
        return kernels.get(source, kernels["int64"])(x, self._require_dtype(dtype), False)

    def _require_dtype(self: Backend, dtype: Any) -> str:
        """`dtype`, once it is seen to be one that the device has."""
        if _dtypes.known(dtype) not in self.dtypes:
            other = ("bool", "int64", "float32", "complex64")[_dtypes.CATEGORY[dtype]]
            raise Unsupported(
                f"{self.name} has no {dtype}; use {other}, or a backend that has it (torch-cpu)"
            )
        return dtype

    def _require_tensor(self: Backend, x: Any, what: str) -> None:
        if not self.is_tensor(x):
            kind = f"{type(x).__module__.partition('.')[0]}.{type(x).__name__}".removeprefix("builtins.")
            raise TypeError(f"{what} must be a {self.framework} tensor, not {kind}; b.asarray converts it")
