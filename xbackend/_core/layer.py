"""Layers: what a repair, a mode or a transform puts over an op's kernel."""

from __future__ import annotations

import inspect
import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Any, Literal, TypeAlias, TypeVar, get_args

from .dtypes import DTYPES, known
from .op import Kernel, Op, known_op, require_arity

if TYPE_CHECKING:
    from .._backend import Backend

Route: TypeAlias = Literal["native", "composed", "upcast", "host", "custom", "missing"]
Function = TypeVar("Function", bound=Callable[..., Any])


@dataclass(frozen=True, eq=False)
class Site:
    """Where a layer sits: one op, in one dtype, on one backend, over the kernel `inner`."""

    b: Backend
    op: Op
    dtype: str
    inner: Kernel


@dataclass(frozen=True, eq=False)
class Layer:
    """`replacement(site, *args)` stands in for `ops`, which is one name or several. Later layers are outer.

    It applies in the promoted `dtypes`, on `devices`, and in releases from `since` up to but not including
    `before`; all these are settled when the backend is made. `probe(site)` is asked once, at first use, and
    `when(site, *args)` at each call. `route` is what `Backend.route` then reports; by default that is the
    replacement's, or else what lies below.

    A limit that was learnt on one device says nothing of another. So `before` may map some devices to their
    releases, and on a GPU outside the limits the layer still applies if `gpu_probe(site)` finds the fault.

    A layer that can't serve one of its ops raises when it is made, on any device and in any release.
    """

    ops: Collection[str]
    replacement: Kernel
    dtypes: Collection[str] = DTYPES
    devices: Collection[str] | None = None
    since: str | None = None
    before: str | Mapping[str, str] | None = None
    probe: Callable[[Site], bool] | None = None
    when: Callable[..., bool] | None = None
    route: Route | None = None
    gpu_probe: Callable[[Site], bool] | None = None
    source: str = field(init=False, repr=False)

    def __post_init__(self) -> None:
        settle = partial(object.__setattr__, self)
        for name in ("ops", "dtypes", "devices"):
            if (given := getattr(self, name)) is not None:
                settle(name, (given,) if isinstance(given, str) else tuple(given))
        settle("route", self.route or getattr(unwrap(self.replacement), "route", None))
        settle("source", _place_of_declaration())
        self._check()

    def applies_to(self, b: Backend) -> bool:
        """Whether the layer is meant for this device and release."""
        if self.devices is not None and b.device.partition(":")[0] not in self.devices:
            return False
        if self.since is not None and release(b.version) < release(self.since):
            return False
        fixed = self.fixed_in(b)
        return fixed is None or release(b.version) < release(fixed)

    def fixed_in(self, b: Backend) -> str | None:
        """The first release that doesn't need the layer on this device."""
        return (
            self.before.get(b.device.partition(":")[0]) if isinstance(self.before, Mapping) else self.before
        )

    def named_devices(self) -> tuple[str, ...]:
        return (*(self.devices or ()), *(self.before if isinstance(self.before, Mapping) else ()))

    def _check(self) -> None:
        label = f"the layer for {', '.join(self.ops) or 'no op'} at {self.source}"
        if not (self.ops and self.dtypes and callable(self.replacement)):
            raise ValueError(f"{label} needs an op, a dtype and a function to run")
        if self.route not in (None, *get_args(Route)):
            raise ValueError(f"{label} has the unknown route {self.route!r}")
        ends = self.before.values() if isinstance(self.before, Mapping) else (self.before,)
        for version in (self.since, *ends):
            if version is not None and not (
                isinstance(version, str) and re.fullmatch(r"\d+(\.\d+)*", version)
            ):
                raise ValueError(f"{label} names the release {version!r}, and not one such as '2.13'")
        dtypes = [known(dtype) for dtype in self.dtypes]
        for op in map(known_op, self.ops):
            for role, fn in (("the replacement", self.replacement), ("the condition", self.when)):
                if fn is not None:
                    require_arity(fn, op, ("site",), f"at {self.source}, {role}")
                    _require_fit(unwrap(fn), op, dtypes, self.source)


@dataclass(frozen=True, eq=False, kw_only=True)
class Repair(Layer):
    """A layer that mends a framework's `fault`, which the suite's `case` shows under `+raw`.

    A fault that `varies_by_machine` is in a kernel that only some processors get, so its case may pass.
    """

    fault: str
    case: str | None = None
    varies_by_machine: bool = False


def takes_route(route: Route, *, calls_inner: bool = False) -> Callable[[Function], Function]:
    """Mark a replacement with the route that it takes, in place of the kernel below unless it calls that."""

    def mark(replacement: Function) -> Function:
        vars(replacement).update(route=route, calls_inner=calls_inner)
        return replacement

    return mark


def serves(need: str, is_met: Callable[[Op, str], Any]) -> Callable[[Function], Function]:
    """Mark a replacement or a condition with what it needs of an op in a dtype."""

    def mark(fn: Function) -> Function:
        vars(fn).update(need=(need, is_met))
        return fn

    return mark


def release(version: str) -> tuple[int, ...]:
    return tuple(int(number) for number in re.findall(r"\d+", version.partition("+")[0])[:3])


def unwrap(fn: Kernel) -> Kernel:
    return fn.func if isinstance(fn, partial) else fn


def _require_fit(fn: Kernel, op: Op, dtypes: list[str], source: str) -> None:
    if hasattr(fn, "need"):
        need, is_met = fn.need
        for dtype in dtypes:
            if dtype in op.domain.dtypes and not is_met(op, dtype):
                raise TypeError(f"at {source}, {fn.__name__} needs {need}, which {op.name} in {dtype} lacks")


def _place_of_declaration() -> str:
    """The file and line that is making a layer, as its package spells the path."""
    frame = inspect.currentframe()
    while frame is not None:
        module = frame.f_globals.get("__name__", "")
        if module not in (__name__, "dataclasses"):
            folders = module.count(".") + frame.f_code.co_filename.endswith("__init__.py")
            path = re.split(r"[/\\]", frame.f_code.co_filename)[-1 - folders :]
            return f"{'/'.join(path)}:{frame.f_lineno}"
        frame = frame.f_back
    return "an unknown place"
