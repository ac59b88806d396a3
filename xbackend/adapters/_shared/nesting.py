"""Which of our transforms are at work: above all, whether a gradient will be differentiated again."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import contextmanager


class _Nesting(threading.local):
    inside = False  # within some `pullback`
    again = False  # within one whose gradients need a graph of their own
    mapping = False  # within the framework's own `vmap`, on behalf of ours


NESTING = _Nesting()


@contextmanager
def differentiating(tracked: bool, recording: bool) -> Iterator[bool]:
    """Enter a `pullback`, whose inputs the framework may already be tracking. Yields `NESTING.again`.

    In a gradient rule of the last derivative, the framework is no longer `recording`.
    """
    before = NESTING.inside, NESTING.again
    NESTING.inside, NESTING.again = True, (NESTING.inside and recording) or tracked
    try:
        yield NESTING.again
    finally:
        NESTING.inside, NESTING.again = before


@contextmanager
def mapping() -> Iterator[None]:
    before, NESTING.mapping = NESTING.mapping, True
    try:
        yield
    finally:
        NESTING.mapping = before


def is_mapping(*_: object) -> bool:
    return NESTING.mapping


def is_differentiating(*_: object) -> bool:
    return NESTING.inside


def differentiated_again(*_: object) -> bool:
    """A repair's condition."""
    return NESTING.again
