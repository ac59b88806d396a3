"""Nests: a tensor, a number, None, or dicts, lists, tuples and dataclasses of nests.

A dataclass is a nest if it holds a tensor. Its fields that hold none are no part of the nest, and stay as
they are.
"""

from __future__ import annotations

import copy
import dataclasses
from collections.abc import Callable, Iterable
from typing import Any, TypeAlias

Nest: TypeAlias = Any


class Wrapper:
    """Stands for one tensor, which is its slot in a nest. To the public functions it is a leaf."""

    def _opened(self) -> Any:
        raise NotImplementedError

    @classmethod
    def _around(cls, tensor: Any) -> Any:
        raise NotImplementedError


class Leaf:
    """A dataclass that is no nest, whatever it holds."""


class _Vacancy(Wrapper):
    """In an outline, where a tensor was."""

    def __init__(self, wrapper: type[Wrapper] | None) -> None:
        self.wrapper = wrapper

    def _opened(self) -> Any:
        return self

    def _around(self, tensor: Any) -> Any:  # type: ignore[override]
        return tensor if self.wrapper is None else self.wrapper._around(tensor)

    def __repr__(self) -> str:
        return f"<a tensor for {id(self.wrapper)}>"


def tree_leaves(nest: Nest) -> list[Any]:
    """The leaves of `nest`, depth first and in each dict's own order. None is no leaf."""
    return [leaf for leaf in _leaves(nest) if leaf is not None]


def tree_map(fn: Callable[..., Any], nest: Nest, *others: Nest) -> Nest:
    """`nest` with `fn(leaf, *matching leaves of others)` for each leaf. A None in `nest` stays None.

    Raises ValueError, naming the place, where the nests differ.
    """
    rows = zip(_leaves(nest), *[_leaves_like(nest, other, "") for other in others], strict=True)
    return _refill(nest, iter([None if row[0] is None else fn(*row) for row in rows]), False)


def map_slots(fn: Callable[[Any], Any], nest: Nest) -> Nest:
    """`tree_map`, but on the tensors inside wrappers."""
    return unflatten(nest, [None if slot is None else fn(slot) for slot in flatten(nest)])


def flatten(nest: Nest) -> list[Any]:
    """Every slot of `nest`, None included."""
    return [opened(leaf) for leaf in _leaves(nest)]


def flatten_like(nest: Nest, other: Nest) -> list[Any]:
    """The slots of `other` in the order of `nest`'s. A None in `other` stands for a whole branch."""
    return [opened(leaf) for leaf in _leaves_like(nest, other, "")]


def unflatten(nest: Nest, slots: Iterable[Any]) -> Nest:
    """A nest like `nest` with these slots."""
    return _refill(nest, iter(slots), True)


def outline(nest: Nest) -> Nest:
    """`nest` without its tensors, for `unflatten`. To keep the tensors would tie each to its own graph."""

    def vacated(leaf: Any) -> Any:
        return _Vacancy(type(leaf) if isinstance(leaf, Wrapper) else None) if _is_tensor(leaf) else leaf

    return tree_map(vacated, nest)


def opened(leaf: Any) -> Any:
    return leaf._opened() if isinstance(leaf, Wrapper) else leaf


def paths(nest: Nest, at: str = "") -> list[str]:
    """How each slot of `nest` is indexed, for error messages."""
    branches = children(nest)
    if branches is None:
        return [at]
    return [path for key, child in branches.items() for path in paths(child, at + _step(nest, key))]


def children(nest: Nest) -> dict[Any, Nest] | None:
    """By key, index or field; None for a leaf."""
    if isinstance(nest, dict):
        return nest
    if isinstance(nest, (list, tuple)):
        return dict(enumerate(nest))
    if not (fields := fields_of(nest)):  # a training step asks this of each tensor many times
        return None
    return {name: value for name, value in fields.items() if _holds_a_tensor(value)} or None


def fields_of(x: Any) -> dict[str, Any]:
    """Of a dataclass that may be a nest; nothing for anything else."""
    if not hasattr(type(x), "__dataclass_fields__") or isinstance(x, Leaf):
        return {}
    return {field.name: getattr(x, field.name, None) for field in dataclasses.fields(x)}


def _is_tensor(x: Any) -> bool:
    """Of any framework. NumPy's arrays count, and its scalars don't."""
    return isinstance(x, Wrapper) or (hasattr(x, "dtype") and hasattr(x, "ndim") and hasattr(x, "__len__"))


def _holds_a_tensor(x: Any) -> bool:
    parts = x if isinstance(x, (list, tuple)) else (x if isinstance(x, dict) else fields_of(x)).values()
    return _is_tensor(x) or any(_holds_a_tensor(part) for part in parts)


def _leaves(nest: Nest) -> list[Any]:
    if isinstance(nest, (list, tuple)):
        return [leaf for child in nest for leaf in _leaves(child)]
    branches = children(nest)
    return [nest] if branches is None else [leaf for child in branches.values() for leaf in _leaves(child)]


def _leaves_like(nest: Nest, other: Nest, at: str) -> list[Any]:
    if other is None:
        return [None] * len(_leaves(nest))
    branches = children(nest)
    if nest is None or (branches is None and children(other) is None):
        return [other]
    # A dataclass is loaded as a dict, and its gradient's fields may hold no tensor.
    ours, theirs = (fields_of(x) or children(x) for x in (nest, other))
    if (
        branches is None
        or ours is None
        or theirs is None
        or ours.keys() != theirs.keys()
        or isinstance(nest, (list, tuple)) != isinstance(other, (list, tuple))
    ):
        raise ValueError(
            f"the nests differ at {at or 'the top'}: {_describe(nest)} against {_describe(other)}"
        )
    return [
        leaf
        for key, child in branches.items()
        for leaf in _leaves_like(child, theirs[key], at + _step(nest, key))
    ]


def _refill(nest: Nest, leaves: Any, wraps: bool) -> Nest:
    if isinstance(nest, (list, tuple)):
        parts = [_refill(child, leaves, wraps) for child in nest]
        if isinstance(nest, list):
            return parts
        return type(nest)(*parts) if hasattr(nest, "_fields") else tuple(parts)
    branches = children(nest)
    if branches is None:
        leaf = next(leaves)
        return nest._around(leaf) if wraps and isinstance(nest, Wrapper) and leaf is not None else leaf
    filled = {key: _refill(child, leaves, wraps) for key, child in branches.items()}
    if isinstance(nest, dict):
        return filled
    # Not through its constructor, whose checks a gradient need not pass.
    twin = copy.copy(nest)
    for name, value in filled.items():
        object.__setattr__(twin, name, value)
    return twin


def _step(nest: Nest, key: Any) -> str:
    return f"[{key!r}]" if isinstance(nest, (dict, list, tuple)) else f".{key}"


def _describe(nest: Nest) -> str:
    if isinstance(nest, (list, tuple)):
        return f"a {type(nest).__name__} of {len(nest)}"
    if isinstance(nest, dict):
        return f"a dict with keys {list(nest)}"
    return (
        "a leaf" if children(nest) is None else f"a {type(nest).__name__} with fields {list(fields_of(nest))}"
    )
