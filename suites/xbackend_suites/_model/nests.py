"""Walking the lists, tuples and dicts that hold a call's arguments and results."""

from collections.abc import Callable
from typing import Any


def map_nest(function: Callable[[Any], Any], nest: Any) -> Any:
    if isinstance(nest, dict):
        return {key: map_nest(function, value) for key, value in nest.items()}
    if isinstance(nest, list):
        return [map_nest(function, item) for item in nest]
    if isinstance(nest, tuple):
        return tuple([map_nest(function, item) for item in nest])
    return function(nest)


def leaves(nest: Any) -> list[Any]:
    """In the order that `map_nest` visits them."""
    if isinstance(nest, dict):
        nest = list(nest.values())
    if isinstance(nest, list | tuple):
        return [leaf for item in nest for leaf in leaves(item)]
    return [nest]
