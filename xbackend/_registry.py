"""Finding backends by name or by tensor. A framework is imported only when it is asked for."""

from __future__ import annotations

import difflib
import importlib
import sys
from functools import cache
from importlib import metadata
from typing import Any

from ._backend import Backend
from ._core.errors import BackendUnavailable
from ._core.op import Tensor

_MODES = ("raw", "invariant", "reproducible")
# Each built-in framework's module, devices and pip requirement.
_BUILT_IN = {
    "torch": ("torch", ("cpu", "mps", "cuda"), "torch"),
    "mlx": ("mlx.core", ("cpu", "gpu"), "mlx" if sys.platform == "darwin" else '"mlx[cpu]"'),
    "paddle": ("paddle", ("cpu", "gpu"), "paddlepaddle setuptools"),
}
_backends: dict[tuple[str, str, str | None], Backend] = {}


def get_backend(name: str) -> Backend:
    """The backend called `name`: a framework, then an optional device and mode, as in "torch-mps+raw".

    A bare framework takes the best device present. An absent framework or device raises
    BackendUnavailable, and an unknown name ValueError.
    """
    if not isinstance(name, str):
        raise TypeError(f"a backend's name is a string such as 'torch-cpu', not {type(name).__name__}")
    base, plus, mode = name.partition("+")
    framework, _, device = (base, "", "") if base in _BUILT_IN or base in _plugins() else base.rpartition("-")
    if framework not in _BUILT_IN and framework not in _plugins():
        raise _unknown(base)
    if (
        framework in _BUILT_IN
        and base != framework
        and device.partition(":")[0] not in _BUILT_IN[framework][1]
    ):
        raise _unknown(base)
    _check_mode(mode if plus else None)
    return _backend(framework, _adapter(framework).find_device(device or None), mode or None)


def available_backends() -> list[str]:
    """The names of the backends that work here. This imports every installed framework."""
    names = []
    for framework in (*_BUILT_IN, *_plugins()):
        try:
            adapter = _adapter(framework)
        except BackendUnavailable:
            continue
        for device in adapter.devices():
            try:
                names.append(f"{framework}-{adapter.find_device(device)}")
            except BackendUnavailable:
                continue
    return names


def backend_of(tensor: Tensor, mode: str | None = None) -> Backend:
    """The backend for `tensor`'s framework and device (for MLX, the default device), in `mode`."""
    _check_mode(mode)
    torch = sys.modules.get("torch")
    if torch is not None and isinstance(tensor, torch.Tensor):
        key = ("torch", str(tensor.device).removesuffix(":0"), mode)
        _make(*key)
        return _backends[key]
    framework = framework_of(tensor) or _plugin_of(tensor)
    if framework is None:
        raise TypeError(f"backend_of needs a tensor of torch, MLX or Paddle, not {type(tensor).__name__}")
    return _backend(framework, _adapter(framework).device_of(tensor), mode)


def framework_of(x: Any) -> str | None:
    """The framework whose tensor `x` is, if any."""
    packages = {kind.__module__.partition(".")[0] for kind in type(x).__mro__}
    for framework in _BUILT_IN:
        if framework in packages:
            return framework if isinstance(x, _adapter(framework).tensor_type) else None
    # Converting plain data imports no plug-in.
    return None if packages <= {"builtins", "numpy"} else _plugin_of(x)


def _plugin_of(x: Any) -> str | None:
    for framework in _plugins():
        try:
            if isinstance(x, _adapter(framework).tensor_type):
                return framework
        except BackendUnavailable:
            continue
    return None


def shared_instance(kind: type[Backend], device: str, mode: str | None) -> Backend:
    """The backend that `get_backend` gives, if it is of this class; else a new one."""
    known = kind.framework in _BUILT_IN or kind.framework in _plugins()
    return (
        _backend(kind.framework, device, mode)
        if known and _adapter(kind.framework) is kind
        else kind(device, mode)
    )


def _backend(framework: str, device: str, mode: str | None) -> Backend:
    _make(framework, device, mode)
    return _backends[framework, device, mode]


def _make(framework: str, device: str, mode: str | None) -> None:
    if (framework, device, mode) not in _backends:
        _backends[framework, device, mode] = _adapter(framework)(device, mode)


# What torch.compiler.assume_constant_result sets: torch.compile then runs `_make` instead of tracing it.
_make._dynamo_marked_constant = True  # type: ignore[attr-defined]


@cache
def _adapter(framework: str) -> type[Backend]:
    if framework not in _BUILT_IN:
        try:
            adapter = _plugins()[framework].load()
        except ImportError as error:
            raise BackendUnavailable(f"the plug-in for {framework} can't be imported: {error}") from error
        if not (isinstance(adapter, type) and issubclass(adapter, Backend)):
            raise BackendUnavailable(
                f"the entry point for {framework} must name a subclass of xbackend.Backend"
            )
        return adapter
    module, _, requirement = _BUILT_IN[framework]
    try:
        importlib.import_module(module)
    except (ImportError, OSError) as error:
        absent = isinstance(error, ModuleNotFoundError) and error.name in (module, framework)
        cause = "is not installed" if absent else f"can't be imported ({error})"
        raise BackendUnavailable(
            f"{framework} {cause}. Install it with: pip install {requirement}"
        ) from error
    return importlib.import_module(f"xbackend.adapters._{framework}.backend").ADAPTER


@cache
def _plugins() -> dict[str, metadata.EntryPoint]:
    found = metadata.entry_points(group="xbackend.backends")
    return {entry.name: entry for entry in found if entry.name not in _BUILT_IN}


def _check_mode(mode: str | None) -> None:
    if mode is not None and mode not in _MODES:
        raise ValueError(f"unknown mode {mode!r}; the modes are {', '.join(_MODES)}")


def _unknown(name: str) -> ValueError:
    names = [*_BUILT_IN, *_plugins()]
    names += [
        f"{framework}-{device}" for framework, (_, devices, _) in _BUILT_IN.items() for device in devices
    ]
    nearest = difflib.get_close_matches(name, names)
    listed = f"the nearest are {', '.join(nearest)}" if nearest else f"the names are {', '.join(names)}"
    return ValueError(f"unknown backend {name!r}; {listed}")
