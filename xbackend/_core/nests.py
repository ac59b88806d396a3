"""Nests: a tensor, a number, None, or dicts, lists and tuples of nests."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any, TypeAlias

Nest: TypeAlias = Any


def tree_leaves(nest: Nest) -> list[Any]:
    """The leaves of `nest`, depth first and in each dict's own order. None is no leaf."""
    return [leaf for leaf in flatten(nest) if leaf is not None]


def tree_map(fn: Callable[..., Any], nest: Nest, *others: Nest) -> Nest:
    """`nest` with `fn(leaf, *matching leaves of others)` for each leaf. A None in `nest` stays None.

    Raises ValueError, naming the place, where the nests differ.
    """
    columns = [flatten(nest), *(flatten_like(nest, other) for other in others)]
    return unflatten(nest, [None if row[0] is None else fn(*row) for row in zip(*columns, strict=True)])


def flatten(nest: Nest) -> list[Any]:
    """Every slot of `nest`, None included."""
    if isinstance(nest, dict):
        return [leaf for child in nest.values() for leaf in flatten(child)]
    if isinstance(nest, (list, tuple)):
        return [leaf for child in nest for leaf in flatten(child)]
    return [nest]


def paths(nest: Nest, at: str = "") -> list[str]:
    """How each slot of `nest` is indexed, for error messages."""
    if isinstance(nest, (dict, list, tuple)):
        items = nest.items() if isinstance(nest, dict) else enumerate(nest)
        return [path for key, child in items for path in paths(child, f"{at}[{key!r}]")]
    return [at]


def flatten_like(nest: Nest, other: Nest, at: str = "") -> list[Any]:
    """The slots of `other` in the order of `nest`'s. A None in `other` stands for a whole branch."""
    if other is None:
        return [None] * len(flatten(nest))
    if isinstance(nest, dict) and isinstance(other, dict) and nest.keys() == other.keys():
        keys: Iterable[Any] = nest
    elif isinstance(nest, (list, tuple)) and isinstance(other, (list, tuple)) and len(nest) == len(other):
        keys = range(len(nest))
    elif nest is None or not (
        isinstance(nest, (dict, list, tuple)) or isinstance(other, (dict, list, tuple))
    ):
        return [other]
    else:
        raise ValueError(f"the nests differ at {at or 'the top'}: {_outline(nest)} against {_outline(other)}")
    return [leaf for key in keys for leaf in flatten_like(nest[key], other[key], f"{at}[{key!r}]")]


def unflatten(nest: Nest, leaves: Iterable[Any]) -> Nest:
    """A nest like `nest` whose slots hold `leaves`."""
    return _refill(nest, iter(leaves))


def _refill(nest: Nest, leaves: Any) -> Nest:
    if isinstance(nest, dict):
        return {key: _refill(child, leaves) for key, child in nest.items()}
    if isinstance(nest, (list, tuple)):
        children = [_refill(child, leaves) for child in nest]
        if isinstance(nest, list):
            return children
        return type(nest)(*children) if hasattr(nest, "_fields") else tuple(children)
    return next(leaves)


def _outline(nest: Nest) -> str:
    if isinstance(nest, dict):
        return f"a dict with keys {list(nest)}"
    return f"a {type(nest).__name__} of {len(nest)}" if isinstance(nest, (list, tuple)) else "a leaf"
