"""Layering native spellings, composed defaults, repairs, a mode and replaced ops into a backend's methods."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from functools import partial
from types import MethodType
from typing import TYPE_CHECKING, Any

from .contract import translate_refusals, with_contract, without_contract
from .errors import Unsupported
from .layer import Layer, Site, composed, missing
from .op import DECLARED, Kernel, Op

if TYPE_CHECKING:
    from .._backend import Backend

# Routes from the innermost out, each with the probe that must hold for it to count.
Routes = list[tuple[str, Callable[[], bool] | None]]


def bind_ops(b: Backend, mode: Iterable[Layer]) -> None:
    """Settle how each op runs on `b`, set it on the instance, and record its kernels and routes."""
    natives = b._natives()
    layers: dict[str, list[Layer]] = {name: [] for name in DECLARED}
    for layer in [] if b.mode == "raw" else [*b.repairs(), *mode]:
        if applies(layer, b):
            for name in layer.ops.split():
                layers[name].append(layer)

    b._kernels, b._routes = {}, {}
    for name, op in DECLARED.items():
        defined = getattr(type(b), name)
        native = natives.get(name) if defined is op.method else op.kernel(defined, b)
        if name in b._custom_ops:
            method, route = b._custom_ops[name], "custom"
            b._kernels[name] = dict.fromkeys(op.domain.dtypes, op.kernel(_without_self(method), b))
        elif op.utility:
            method, route = _bind_utility(b, op, defined, natives.get(name), layers[name])
        elif b.mode == "raw" and not name.startswith("_"):
            method = without_contract(b, op, native or _refusal(b, name))
            route = "native" if native else "missing"
        else:
            method, route = _bind_with_layers(b, op, native, layers[name]), None
        if route is not None:
            b._routes[name] = {dtype: [(route, None)] for dtype in op.domain.dtypes}
        if name not in b._custom_ops:
            method.__name__, method.__doc__ = name, op.method.__doc__
        setattr(b, name, method)


def applies(layer: Layer, b: Backend) -> bool:
    """Whether `layer` is meant for this device and release."""
    if layer.devices is not None and b.device.partition(":")[0] not in layer.devices:
        return False
    if layer.since is not None and release(b.version) < release(layer.since):
        return False
    return layer.before is None or release(b.version) < release(layer.before)


def release(version: str) -> tuple[int, ...]:
    return tuple(int(number) for number in re.findall(r"\d+", version.partition("+")[0])[:3])


def _bind_with_layers(b: Backend, op: Op, native: Kernel | None, layers: list[Layer]) -> Callable[..., Any]:
    kernels: dict[str, Kernel] = {}
    routes: dict[str, Routes] = {}
    for dtype in op.domain.dtypes:
        if native is not None:
            kernel, route = native, "native"
        else:
            default, route = (composed, "composed") if op.composable else (missing, "missing")
            kernel = partial(default, Site(b, op, dtype, _refusal(b, op.name)))
        routes[dtype] = [(route, None)]
        kernels[dtype] = _stack_layers(b, op, dtype, kernel, layers, routes[dtype])
    b._kernels[op.name], b._routes[op.name] = kernels, routes

    method = with_contract(b, op, kernels)
    if native is None:
        return method
    over = {
        dtype: [layer for layer in layers if dtype in layer.dtypes] for dtype in kernels if dtype in b.dtypes
    }
    return b._shortcut(op, native, over, method) or method


def _stack_layers(
    b: Backend, op: Op, dtype: str, kernel: Kernel, layers: list[Layer], routes: Routes
) -> Kernel:
    for layer in layers:
        if dtype in layer.dtypes:
            site = Site(b, op, dtype, kernel)
            probe = b._once(partial(layer.probe, site)) if layer.probe else None
            kernel = _apply_layer(layer, site, probe)
            route = layer.route or getattr(layer.replacement, "route", None)
            if route is not None and layer.when is None:
                routes.append((route, probe))
    return kernel


def _apply_layer(layer: Layer, site: Site, probe: Callable[[], bool] | None) -> Kernel:
    replacement, when = layer.replacement, layer.when
    if probe is None and when is None:
        return partial(replacement, site)

    def call(*args: Any) -> Any:
        if (when is None or when(site, *args)) and (probe is None or probe()):
            return replacement(site, *args)
        return site.inner(*args)

    return call


def _bind_utility(
    b: Backend, op: Op, defined: Callable[..., Any], native: Kernel | None, layers: list[Layer]
) -> tuple[Callable[..., Any], str]:
    """A native spelling of plumbing, such as the framework's optimizer, serves `+raw` alone."""
    if native is not None and b.mode == "raw":
        return without_contract(b, op, native), "native"
    routes: Routes = [("native" if native is None else "composed", None)]
    if not layers:
        return translate_refusals(b, op, MethodType(defined, b)), routes[-1][0]
    kernel = _stack_layers(b, op, "float32", op.kernel(defined, b), layers, routes)
    return translate_refusals(b, op, lambda *args, **kwargs: kernel(*op.canonical(args, kwargs))), routes[-1][
        0
    ]


def _refusal(b: Backend, name: str) -> Kernel:
    def refuse(*args: Any) -> Any:
        raise Unsupported(f"{b.framework} {b.version} has no {name} of its own")

    return refuse


def _without_self(fn: Callable[..., Any]) -> Callable[..., Any]:
    return lambda _, *args, **kwargs: fn(*args, **kwargs)
