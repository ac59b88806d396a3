"""Comparing a port of a model with its original, layer by layer."""

import difflib
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from .._checks.bounds import precision
from .._model.dtypes import Array, eps
from . import modules
from .in_step import TOP, Crossing, distance, follow, record

# A port may lose this many times what the original does, since it may sum in another order.
ALLOWANCE = 16

LayerStatus = Literal["rounding", "differs", "no partner", "not compared"]


@dataclass(frozen=True)
class Layer:
    """Errors are root mean squares, relative to the float64 result's. docs/audit.md describes the fields."""

    name: str | None
    partner: str | None
    status: LayerStatus
    error: float | None = None
    rounding: float | None = None
    drift: float | None = None
    note: str = ""


@dataclass(frozen=True)
class Comparison:
    """`layers` are in the order in which they finish, and then those that weren't compared."""

    layers: list[Layer]
    first: str | None

    def __str__(self) -> str:
        compared = [layer for layer in self.layers if layer.error is not None]
        differing = [layer for layer in compared if layer.status == "differs"]
        verdict = f"The first layer that differs by more than rounding is {self.first}."
        if self.first is None:
            verdict = "No layer differs by more than rounding."
        rows = [("layer", "own error", "rounding", "drift", "")]
        for layer in compared:
            figures = [
                f"{x:.1e}" if x is not None else "" for x in (layer.error, layer.rounding, layer.drift)
            ]
            rows.append((str(layer.name), *figures, f"DIFFERS {layer.note}" * (layer in differing)))  # type: ignore[arg-type]
        width = max(len(row[0]) for row in rows)
        lines = [f"{row[0]:{width}} {row[1]:>10} {row[2]:>9} {row[3]:>8}  {row[4]}".rstrip() for row in rows]
        groups: dict[str, dict[str, None]] = {}
        for layer in self.layers:
            if layer.error is None:
                name = re.sub(r"(?<=\.)\d+\b", "*", str(layer.name or layer.partner))
                groups.setdefault(f"{layer.status.capitalize()}, {layer.note}", {})[name] = None
        lines += [f"{reason}: {', '.join(names)}" for reason, names in groups.items()]
        return "\n".join([*lines, f"Layers compared: {len(compared)}. {verdict}"])


def compare(
    original: Any, port: Any, *inputs: Any, names: Mapping[str, str | None] | None = None
) -> Comparison:
    """Finds the first submodule of `port` that differs from its partner in `original` by more than rounding.

    Both are modules of torch, MLX or Paddle, and take the NumPy `inputs`. Submodules pair by name.
    `names` maps the original's to the port's where they differ, or to None. A name covers all below it,
    and * stands for any one part.
    """
    for role, module in (("original", original), ("port", port)):
        if modules.framework_of(module) is None:
            raise TypeError(
                f"compare: the {role} must be a module of torch, MLX or Paddle, not a {type(module).__name__}"
            )
    if not any(isinstance(x, np.ndarray) for x in inputs) or any(
        hasattr(x, "shape") and not isinstance(x, np.ndarray | np.generic) for x in inputs
    ):
        raise TypeError("compare takes the models' inputs as NumPy arrays, after the two modules")
    theirs, ours = (dict(modules.named_modules(module)) for module in (original, port))
    partners = _pair(list(theirs), list(ours), names or {})

    recording = record(original, {name: theirs[name] for name in partners}, inputs)
    again = record(original, {"": original}, inputs)
    if any(map(_differ, recording.results(""), again.results(""))):
        raise ValueError("compare: the original gives other results each time; put it in evaluation mode")
    try:
        with modules.in_float64(original) as wide:
            named = dict(modules.named_modules(wide))
            truth = follow(wide, {name: named[name] for name in partners}, inputs, recording)
    except Exception as error:
        raise ValueError(f"compare needs a float64 copy of the original, which raised {error!r}") from error
    paired = {name: ours[partner] for name, partner in partners.items()}
    in_step, free = (
        follow(port, paired, inputs, recording),
        follow(port, paired, inputs, recording, feeds=False),
    )

    layers: dict[str, Layer] = {}
    first = None
    for crossing, got in in_step.values.items():
        if crossing in truth.values:
            owner = in_step.owners[crossing]
            layer = _judge(
                owner, partners[owner], crossing, got, recording.values[crossing], truth.values[crossing]
            )
            layers[owner] = max(layers.get(owner, layer), layer, key=_excess)
            first = first or (layer.name if layer.status == "differs" else None)
    if "" not in layers or not any(key.name == "" and key.side == "result" for key in in_step.values):
        why = in_step.misfits.get("", "none is floating")
        raise ValueError(f"compare: the two models' results can't be matched: {why}")
    finished = [name for name in in_step.finished if name in layers]
    compared = [_with_drift(layers[name], free.values, recording.values) for name in finished]
    return Comparison(compared + _left_out(theirs, ours, partners, set(layers), in_step.misfits), first)


def _judge(name: str, partner: str, crossing: Crossing, got: Array, theirs: Array, right: Array) -> Layer:
    dtype, width = got.dtype.name, got.shape[-1] if got.ndim else 1
    # A port in a narrower dtype loses more in proportion. And where the original happens to be exact, the
    # port may still round once, or sum a row in one run.
    lost = distance(theirs, right) * max(eps(dtype) / eps(theirs.dtype.name), 1)
    error, rounding = distance(got, right), max(lost, eps(dtype) / 4, precision(dtype, width) / ALLOWANCE)
    if error <= ALLOWANCE * rounding:
        return Layer(name or TOP, partner or TOP, "rounding", error, rounding)
    note = "in its result" if crossing.side == "result" else f"in what it gives {crossing.name}"
    return Layer(name or TOP, partner or TOP, "differs", error, rounding, note=note)


def _excess(layer: Layer) -> float:
    return (layer.error or 0) / (layer.rounding or 1)


def _differ(a: Any, b: Any) -> bool:
    return not distance(a, b) <= ALLOWANCE * eps(a.dtype.name)


def _with_drift(layer: Layer, free: Mapping[Crossing, Any], recorded: Mapping[Crossing, Any]) -> Layer:
    crossing = Crossing("" if layer.name == TOP else str(layer.name), 0, "result", 0)
    return replace(layer, drift=distance(free[crossing], recorded[crossing])) if crossing in free else layer


def _pair(theirs: list[str], ours: list[str], names: Mapping[str, str | None]) -> dict[str, str]:
    rules = []
    for source, target in sorted(names.items(), key=lambda rule: -len(rule[0])):
        pattern = re.compile(re.escape(source).replace(r"\*", "([^.]+)") + (r"(\..*|)" if source else "(.*)"))
        if not any(map(pattern.fullmatch, theirs)):
            raise ValueError(f"compare: the original has no submodule {source!r}{_nearest(source, theirs)}")
        rules.append((pattern, target))

    def partner_of(name: str) -> str | None:
        for pattern, target in rules:
            if found := pattern.fullmatch(name):
                if target is None:
                    return None
                *parts, rest = found.groups()
                top = re.sub(r"\*", lambda _, parts=parts: parts.pop(0), target)  # type: ignore[misc]
                if not rest and top not in ours:
                    raise ValueError(f"compare: the port has no submodule {top!r}{_nearest(top, ours)}")
                return f"{top}.{rest.lstrip('.')}".strip(".")
        return name

    pairs = {name: partner_of(name) for name in theirs if name}
    return {"": ""} | {name: partner for name, partner in pairs.items() if partner and partner in ours}


def _nearest(name: str, among: list[str]) -> str:
    nearest = difflib.get_close_matches(name, among)
    return f"; the nearest are {', '.join(nearest)}" if nearest else ""


def _left_out(
    theirs: Mapping[str, Any],
    ours: Mapping[str, Any],
    partners: Mapping[str, str],
    compared: set[str],
    misfits: Mapping[str, str],
) -> list[Layer]:
    def is_container(name: str) -> bool:
        return any(other.startswith(f"{name}.") for other in compared)

    alone = [name for name in theirs if name not in partners and not is_container(name)]
    taken = set(partners.values())
    holds = {partner.rsplit(".", depth)[0] for partner in taken for depth in range(partner.count(".") + 1)}
    unmatched = [
        name for name in partners if name not in compared and (name in misfits or not is_container(name))
    ]
    return [
        *[
            Layer(name, partners[name], "not compared", note=misfits.get(name, "not called in both"))
            for name in unmatched
        ],
        *[Layer(name, None, "no partner", note="in the original") for name in alone],
        *[Layer(None, name, "no partner", note="in the port") for name in ours if name not in holds],
    ]
