"""One order for the sum of a tensor's gradients, however many ops read it.

Frameworks add them in orders of their own, which shows from three of them on: two give the same bits either
way. So each reader hangs on a new link of a chain of views, and no node of the graph has more than two.
"""

from __future__ import annotations

import threading
from typing import Any

from .._core.dtypes import INEXACTS
from .._core.layer import Layer, Site
from .._core.nests import tree_map
from .._core.op import Kernel, Tensor, ops_where
from .._core.replacements import is_tracked

# By id: each tensor that was read, which must live to keep its id, and the last link of its chain.
Chains = dict[int, tuple[Tensor, Tensor]]
# Inside these, three or more gradients of one element meet. Other ops are spared the views' cost.
_REREADING = ("matrix_exp", "quantile")


class _Reading(threading.local):
    # None outside the function that is being differentiated, and inside most of its ops.
    chains: Chains | None = None


_READING = _Reading()


def _with_chains(chains: Chains | None, fn: Kernel, *args: Any) -> Any:
    before, _READING.chains = _READING.chains, chains
    try:
        return fn(*args)
    finally:
        _READING.chains = before


def _chaining_reads(site: Site, fn: Kernel, *rest: Any) -> Any:
    return _with_chains(None, site.inner, lambda *given: _with_chains({}, fn, *given), *rest)


def _chaining_own_reads(site: Site, *args: Any) -> Any:
    return _with_chains({}, site.inner, *args)


def _on_new_links(site: Site, *args: Any) -> Any:
    b, chains = site.b._in_mode(None), _READING.chains
    if chains is None:
        return site.inner(*args)

    def linked(x: Any) -> Any:
        if not (b.is_tensor(x) and b._is_tracked(x)):
            return x
        link = b._view(chains[id(x)][1]) if id(x) in chains else x
        chains[id(x)] = x, link
        return b._view(link)  # where the op's own reads meet

    linked_args = [
        tree_map(linked, arg) if at in site.op.operands else linked(arg) for at, arg in enumerate(args)
    ]
    return _with_chains(None, site.inner, *linked_args)


def ordered_readers() -> list[Layer]:
    return [
        Layer(_REREADING, _chaining_own_reads, INEXACTS, when=is_tracked),
        Layer(ops_where(lambda op: op.differentiable and op.operands), _on_new_links, INEXACTS),
        Layer(("backward", "vjp"), _chaining_reads),
    ]
