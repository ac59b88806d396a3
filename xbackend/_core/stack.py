"""The record of how an op runs in one dtype, which `Backend.route` and `Backend.explain` read."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, NamedTuple

from .layer import Layer, Repair, Route, unwrap
from .op import Kernel

if TYPE_CHECKING:
    from .._backend import Backend


class Step(NamedTuple):
    """A layer, and its probe as bound to one backend, op and dtype."""

    layer: Layer
    probe: Callable[[], bool] | None

    def is_active(self) -> bool:
        return self.probe is None or self.probe()


class Stack(NamedTuple):
    """What lies at the bottom, with its route, and the layers over that, from the innermost out."""

    bottom: str
    bottom_route: Route
    steps: tuple[Step, ...] = ()

    def route(self) -> Route:
        for step in reversed(self.steps):
            if step.layer.route is not None and step.layer.when is None and step.is_active():
                return step.layer.route
        return self.bottom_route

    def running(self) -> Iterator[Layer]:
        """The layers that a call can meet, from the outermost in."""
        for step in reversed(self.steps):
            if step.is_active():
                yield step.layer
                if hides_what_is_below(step.layer):
                    return


def hides_what_is_below(layer: Layer) -> bool:
    return layer.when is None and not getattr(unwrap(layer.replacement), "calls_inner", True)


def describe(layer: Layer, b: Backend) -> list[str]:
    """A layer that runs on `b`, in words: a heading, then its condition, fault and file."""
    conditions = [] if layer.when is None else [f"when {_words(layer.when)}"]
    within_limits = layer.applies_to(b)
    if probe := (layer.probe if within_limits else layer.gpu_probe):
        conditions.append(f"since the probe '{_words(probe)}' holds here")
    if within_limits:
        devices = ", ".join(layer.devices or ())
        limits = {"on": devices, "from release": layer.since, "before release": layer.fixed_in(b)}
        conditions += [f"{word} {limit}" for word, limit in limits.items() if limit]
    lines = [
        f"{'repair' if isinstance(layer, Repair) else 'layer'}: {_words(layer.replacement)}",
        f"condition: {'; '.join(conditions) or 'always'}",
    ]
    if isinstance(layer, Repair):
        lines.append(f"fault: {layer.fault}" + (", on some machines" if layer.varies_by_machine else ""))
        lines += [f"case: {layer.case}"] if layer.case else []
    return [*lines, f"file: {layer.source}"]


def _words(fn: Kernel) -> str:
    name = getattr(unwrap(fn), "__name__", type(fn).__name__)
    return (
        "its function" if name == "<lambda>" else name if " " in name else name.strip("_").replace("_", " ")
    )
