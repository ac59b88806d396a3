"""Whether one of MLX's transforms is running, and how to look at values inside one."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import mlx.core as mx

# What MLX says when a value is read under `compile` or `vmap`.
NO_VALUES = "during function transformations"

_runs = itertools.count(1)
_last_run = 0


@mx.compile
def _note_a_run(x: mx.array) -> list[mx.array]:
    global _last_run
    _last_run = next(_runs)
    return []


def _array_from_a_trace() -> mx.array:
    kept = []

    def keep(x: mx.array) -> mx.array:
        kept.append(mx.negative(x))
        return x

    with mx.stream(mx.cpu):
        mx.grad(keep)(mx.array(0.0))
    mx.eval(kept)  # now, since no other thread could
    return kept[0]


# MLX has no such question. But this array counts as traced whenever anything is being traced, and only for a
# traced argument does a compiled function run its Python again. With the compiler off, it always does.
_TRACED = _array_from_a_trace()


def _runs_again(x: mx.array) -> bool:
    before = _last_run
    _note_a_run(x)
    return _last_run != before


def in_a_transform(*_: object) -> bool:
    """A repair's condition. In doubt it holds."""
    return _runs_again(_TRACED)


def is_tracing() -> bool:
    """Slower than `in_a_transform`, and never in doubt: MLX refuses this for a traced array."""
    try:
        if in_a_transform():
            mx.async_eval(mx.stop_gradient(_TRACED))
    except ValueError:
        return True
    return False


def traced_among(arrays: Sequence[mx.array]) -> list[mx.array]:
    """Those that depend on a running transform's arguments. It is for use while the compiler is off."""
    nothing = [x.reshape(-1)[:0].astype(mx.bool_) for x in arrays]
    mx.enable_compile()
    try:
        _note_a_run(mx.array([], mx.bool_))
        return [x for x, part in zip(arrays, nothing, strict=True) if _runs_again(part)]
    finally:
        mx.disable_compile()


def keeping_graphs(function: Callable[[], Any]) -> Any:
    """`function()`, during which an array that is computed keeps its graph.

    Otherwise only one that is marked as traced does. An inner transform takes those marks away, so that to
    look at a value after it would cut the outer one's gradient. MLX keeps all graphs while a rule runs.
    """
    results = []
    identity = mx.custom_function(lambda x: x)

    @identity.vjp
    def _(x: mx.array, cotangent: mx.array, out: mx.array) -> mx.array:
        results.append(function())
        return cotangent

    mx.grad(identity)(mx.array(0.0))
    return results[0]
