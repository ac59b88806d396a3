"""The interface."""

from __future__ import annotations

import copy
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import cached_property
from typing import Any

from ._core.adapter import Adapter
from ._core.binding import bind_ops
from ._core.explain import explanation, route_of
from ._core.layer import Route
from ._core.op import DECLARED, Kernel, known_op
from ._core.probe import Probe
from ._core.stack import Stack
from ._intercept.blocks import suspended
from ._modes import MODES
from ._ops.activations import Activations
from ._ops.arithmetic import Arithmetic
from ._ops.attention import Attention
from ._ops.autodiff import Autodiff
from ._ops.channel_norms import ChannelNorms
from ._ops.conversion import Conversion
from ._ops.convolution import Convolution
from ._ops.creation import Creation
from ._ops.datatypes import Datatypes
from ._ops.fft import FftNamespace, Fourier
from ._ops.indexing import Indexing
from ._ops.linalg import Linalg, LinalgNamespace
from ._ops.logic import Logic
from ._ops.manipulation import Manipulation
from ._ops.nn import NeuralNetwork
from ._ops.pooling import Pooling
from ._ops.products import Products
from ._ops.quantization import Quantization
from ._ops.random import Random
from ._ops.resizing import Resizing
from ._ops.searching import Searching
from ._ops.special import Special
from ._ops.statistics import Statistics
from ._ops.storage import Storage
from ._ops.subscripts import Subscripts
from ._ops.training import Training
from ._ops.transcendental import Transcendental
from ._ops.transforms import Transforms


class Backend(
    Creation,
    Conversion,
    Datatypes,
    Arithmetic,
    Transcendental,
    Special,
    Logic,
    Manipulation,
    Indexing,
    Subscripts,
    Searching,
    Statistics,
    Products,
    Linalg,
    Fourier,
    NeuralNetwork,
    Activations,
    Attention,
    Convolution,
    Pooling,
    Resizing,
    ChannelNorms,
    Quantization,
    Random,
    Autodiff,
    Transforms,
    Training,
    Storage,
    Adapter,
):
    """Every op, on one framework's own tensors and one device. `xbackend.get_backend` makes one."""

    name: str
    device: str
    mode: str | None
    fft: FftNamespace
    _kernels: dict[str, dict[str, Kernel]]
    _stacks: dict[str, dict[str, Stack]]
    _probes: dict[Probe, Kernel]

    def __init__(self, device: str = "cpu", mode: str | None = None) -> None:
        self.device, self.mode = device, mode
        self.name = f"{self.framework}-{device}" + (f"+{mode}" if mode else "")
        self._custom_ops: dict[str, Callable[..., Any]] = {}
        self._bind()

    def __repr__(self) -> str:
        return f"<xbackend {self.name}, {self.framework} {self.version}>"

    def __deepcopy__(self, memo: dict[int, Any]) -> Backend:
        # A backend never changes, so a copy of a model that holds one shares it.
        return self

    def __copy__(self) -> Backend:
        twin = object.__new__(type(self))
        twin.__dict__.update(self.__dict__)
        return twin

    def __reduce__(self) -> tuple[Any, ...]:
        return _restored, (type(self), self.device, self.mode, self.name, self._custom_ops)

    @property
    def raw(self) -> Backend:
        """This framework and device under `+raw`, with no op replaced."""
        return self._in_mode("raw")

    @cached_property
    def array_api(self) -> Any:
        """The array API standard 2024.12, with operators and indexing that go through this backend."""
        from ._array_api import namespace

        return namespace(self)

    def route(self, op: str, dtype: str) -> Route:
        """How `op` runs in `dtype`: native, composed, upcast, host, custom or missing."""
        return route_of(self, known_op(op, public=True), dtype)

    def explain(self, op: str, dtype: str) -> str:
        """The layers that run for `op` in `dtype`, in order, each with its condition, fault and file."""
        return explanation(self, known_op(op, public=True), dtype)

    def with_ops(self, name: str | None = None, **ops: Callable[..., Any]) -> Backend:
        """A backend in which each given function is that op, inside composed ops too.

        A function gets the caller's arguments as they came, and nothing is checked or repaired on top.
        """
        for op, fn in ops.items():
            if not callable(fn):
                raise TypeError(f"with_ops: {op} must be a function, not {type(fn).__name__}")
            known_op(op, public=True)
        twin = copy.copy(self)
        twin.name, twin._custom_ops = name or f"{self.name}+custom", self._custom_ops | ops
        twin._bind()
        return twin

    def _bind(self) -> None:
        self._twins: dict[str | None, Backend] = {} if self._custom_ops else {self.mode: self}
        self._probes = {}
        vars(self).pop("array_api", None)
        bind_ops(self, MODES[self.mode](self) if self.mode in MODES else ())
        self._bind_namespaces()
        bottoms = {stack.bottom_route for stacks in self._stacks.values() for stack in stacks.values()}
        # A plug-in may leave out a primitive or differentiation, and with it whatever is composed of that.
        self._is_complete = type(self).pullback is not Adapter.pullback and (
            self.mode == "raw" or "missing" not in bottoms
        )

    def _bind_namespaces(self) -> None:
        self.linalg, self.fft = LinalgNamespace(self), FftNamespace(self)

    def _isolation(self) -> AbstractContextManager[Any]:
        return suspended()

    def _backend_of(self, x: Any) -> Backend | None:
        """The backend of any framework's tensor; None for anything else."""
        from ._registry import backend_of, framework_of

        return backend_of(x) if framework_of(x) else None

    def _in_mode(self, mode: str | None) -> Backend:
        """This framework and device in another mode (None for the ordinary one), with no op replaced."""
        if mode not in self._twins:
            self._twins[mode] = type(self)(self.device, mode)
        return self._twins[mode]


OPS = {name: op.family for name, op in DECLARED.items() if op.is_public}


# Pickles name this function.
def _restored(kind: type[Backend], device: str, mode: str | None, name: str, ops: dict[str, Any]) -> Backend:
    from ._registry import shared_instance

    backend = shared_instance(kind, device, mode)
    return backend.with_ops(name, **ops) if ops else backend
