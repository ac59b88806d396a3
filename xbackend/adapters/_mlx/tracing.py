"""Whether one of MLX's transforms is running. Outside them no gradient can be asked for."""

from __future__ import annotations

import itertools

import mlx.core as mx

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
    return kept[0]


# MLX has no such question. But this array counts as traced whenever anything is being traced, and only for a
# traced argument does a compiled function run its Python again. With the compiler off, it always does.
_TRACED = _array_from_a_trace()


def in_a_transform(*_: object) -> bool:
    """A repair's condition. In doubt it holds."""
    before = _last_run
    _note_a_run(_TRACED)
    return _last_run != before
