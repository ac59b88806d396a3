"""Layering native spellings, composed defaults, repairs, a mode and custom ops into a backend's methods."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import partial
from types import MethodType
from typing import TYPE_CHECKING, Any

from .contract import translate_refusals, with_contract, without_contract
from .errors import Unsupported
from .later_options import takes_later_options, with_later_options
from .layer import Layer, Site
from .op import DECLARED, Kernel, Op
from .probe import Probe
from .replacements import composed, missing
from .stack import Stack, Step

if TYPE_CHECKING:
    from .._backend import Backend

_CUSTOM = Stack("the function given to with_ops, on the arguments as they came", "custom")
_BODY = Stack("the op's body, composed of other ops", "composed")
_MISSING = Stack("a refusal: there is no native spelling, and no body that may stand in", "missing")


def bind_ops(b: Backend, mode: Iterable[Layer]) -> None:
    """Settle how each op runs on `b`, set it on the instance, and record its kernels and stacks."""
    natives = b._natives()
    layers: dict[str, list[Layer]] = {name: [] for name in DECLARED}
    for layer in [] if b.mode == "raw" else [*_checked_repairs(b), *mode]:
        if layer.applies_to(b) or (layer.gpu_probe is not None and b.device != "cpu"):
            for name in layer.ops:
                layers[name].append(layer)

    b._kernels, b._stacks = {}, {}
    for name, op in DECLARED.items():
        defined = _definition(b, op)
        native = natives.get(name) if defined is op.method else op.kernel(defined, b)
        if name in b._custom_ops:
            method, stack = b._custom_ops[name], _CUSTOM
            b._kernels[name] = dict.fromkeys(op.domain.dtypes, op.kernel(_without_self(method), b))
        elif op.kind == "utility":
            method, stack = _bind_utility(b, op, defined, natives.get(name), layers[name])
        elif b.mode == "raw" and DECLARED[op.title].is_public:
            method = without_contract(b, op, native or _refusal(b, name))
            stack = _native(b) if native else _MISSING
        else:
            method, stack = _bind_with_layers(b, op, native, layers[name]), None
        if stack is not None:
            b._stacks[name] = dict.fromkeys(op.domain.dtypes, stack)
        if op.later and not (name in b._custom_ops and takes_later_options(method, op)):
            method = with_later_options(b, op, method)
        setattr(b, name, method if method is b._custom_ops.get(name) else _with_signature(method, op))


def _definition(b: Backend, op: Op) -> Kernel:
    """The class's method for `op`. One that a plug-in wrote with an op's later options serves those too."""
    public, defined = DECLARED[op.title], getattr(type(b), op.title)
    serves = public is op or (defined is not public.method and takes_later_options(defined, public))
    return defined if serves else op.method


def _checked_repairs(b: Backend) -> list[Layer]:
    repairs, devices = list(b.repairs()), b.devices()
    for repair in repairs:
        if not isinstance(repair, Layer):
            raise TypeError(f"{type(b).__name__}.repairs() must give Repairs, not {type(repair).__name__}")
        for device in repair.named_devices():
            if device not in devices:
                raise ValueError(f"the repair at {repair.source} names {device!r}; the devices are {devices}")
    return repairs


def _with_signature(method: Kernel, op: Op) -> Kernel:
    """`method`, as `help`, editors and `inspect` should see it."""
    method.__name__ = method.__qualname__ = op.name
    method.__doc__ = op.method.__doc__
    vars(method)["__signature__"] = op.signature
    return method


def _with_parameter_names(shortcut: Kernel, op: Op) -> Kernel:
    """A shortcut is written once for many ops, so it is given this one's keywords."""
    code = shortcut.__code__
    if code.co_argcount == len(op.parameters) and code.co_varnames[: code.co_argcount] != op.parameters:
        shortcut.__code__ = code.replace(co_varnames=op.parameters + code.co_varnames[code.co_argcount :])
    return shortcut


def _native(b: Backend) -> Stack:
    return Stack(f"{b.framework}'s native spelling", "native")


def _bind_with_layers(b: Backend, op: Op, native: Kernel | None, layers: list[Layer]) -> Kernel:
    kernels: dict[str, Kernel] = {}
    stacks: dict[str, Stack] = {}
    for dtype in op.domain.dtypes:
        if native is not None:
            kernel, bottom = native, _native(b)
        else:
            default, bottom = (composed, _BODY) if dtype in op.body_dtypes else (missing, _MISSING)
            kernel = partial(default, Site(b, op, dtype, _refusal(b, op.name)))
        kernels[dtype], stacks[dtype] = _stack_layers(b, op, dtype, kernel, bottom, layers)
    b._kernels[op.name], b._stacks[op.name] = kernels, stacks

    method = with_contract(b, op, kernels)
    if native is None:
        return method
    over = {dtype: [step.layer for step in stacks[dtype].steps] for dtype in kernels if dtype in b.dtypes}
    shortcut = b._shortcut(op, native, over, method)
    return method if shortcut is None else _with_parameter_names(shortcut, op)


def _stack_layers(
    b: Backend, op: Op, dtype: str, kernel: Kernel, bottom: Stack, layers: list[Layer]
) -> tuple[Kernel, Stack]:
    steps = []
    for layer in layers:
        if dtype in layer.dtypes:
            site = Site(b, op, dtype, kernel)
            question = layer.probe if layer.gpu_probe is None or layer.applies_to(b) else layer.gpu_probe
            probe = None if question is None else Probe(partial(_ask, question, site)).on(b)
            kernel = _apply_layer(layer, site, probe)
            steps.append(Step(layer, probe))
    return kernel, bottom._replace(steps=tuple(steps)) if steps else bottom


def _ask(question: Callable[[Site], bool], site: Site, b: Backend) -> bool:
    return bool(question(site))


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
    b: Backend, op: Op, defined: Kernel, native: Kernel | None, layers: list[Layer]
) -> tuple[Kernel, Stack]:
    """A native spelling of a utility, such as the framework's optimizer, serves `+raw` alone."""
    if native is not None and b.mode == "raw":
        return without_contract(b, op, native), _native(b)
    bottom = Stack("the op's body, on the adapter's interface", "native" if native is None else "composed")
    if not layers:
        return translate_refusals(b, op, MethodType(defined, b)), bottom
    kernel, stack = _stack_layers(b, op, "float32", op.kernel(defined, b), bottom, layers)
    return translate_refusals(b, op, lambda *args, **kwargs: kernel(*op.canonical(args, kwargs))), stack


def _refusal(b: Backend, name: str) -> Kernel:
    options = "" if DECLARED[name].title == name else " with these options"

    def refuse(*args: Any) -> Any:
        raise Unsupported(f"{b.framework} {b.version} has no {DECLARED[name].title} of its own{options}")

    return refuse


def _without_self(fn: Kernel) -> Kernel:
    return lambda _, *args, **kwargs: fn(*args, **kwargs)
