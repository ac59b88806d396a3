"""Where in the user's program a call is made."""

import os
import sys
import weakref
from collections import deque
from functools import cache
from types import FrameType
from typing import Any, NamedTuple

import xbackend as xb

from .modules import framework_of, named_modules

_NOT_THE_USERS = ("torch", "mlx", "paddle", "xbackend", "xbackend_suites", "contextlib", "decorator", "runpy")
_MODELS_KEPT = 8
_MOST_VIEWS = 16
A_VIEW = "a view"
# Of the latest autograd nodes, between this many and twice as many are known.
_NODES_KEPT = 2**14


class Place(NamedTuple):
    """`key` is the same for calls that are made by one module, through the same lines.

    `forward_op` is the op whose gradient is being computed, for a call in torch's backward pass.
    """

    key: int
    module: str | None
    location: str
    forward_op: str | None = None


class Places:
    def __init__(self) -> None:
        self._models: deque[tuple[weakref.ref[Any], dict[int, str]]] = deque(maxlen=_MODELS_KEPT)
        self._nodes: dict[int, Place] = {}
        self._older_nodes: dict[int, Place] = {}
        self._was_backward = False

    def find(self, call: xb.ObservedCall) -> Place:
        place = self._on_the_stack()
        # A checkpoint runs its modules again in the backward pass, and those calls are on the stack.
        if not call.in_backward or (place.module and any(call.tracked)):
            return place
        self._was_backward = True
        # A view has a node and no call, so it is put down to the call before it.
        for back in range(_MOST_VIEWS):
            node = (call.node or 0) - back
            if forward := self._nodes.get(node) or self._older_nodes.get(node):
                op = A_VIEW if back else forward.forward_op
                return forward._replace(key=hash((forward.key, back)), forward_op=op)
        return place

    def note(self, call: xb.ObservedCall, place: Place, op: str) -> None:
        """So that the kernels of its gradient are traced back to this call."""
        if call.node is None or call.in_backward or not any(call.tracked):
            return
        if self._was_backward or len(self._nodes) == _NODES_KEPT:
            self._older_nodes, self._nodes, self._was_backward = self._nodes, {}, False
        self._nodes.setdefault(call.node, place._replace(forward_op=op))

    def _on_the_stack(self) -> Place:
        steps, modules, location = [], [], ""
        frame: FrameType | None = sys._getframe()
        while frame is not None:
            code = frame.f_code
            steps.append((id(code), frame.f_lasti))
            if not location and frame.f_globals.get("__name__", "").partition(".")[0] not in _NOT_THE_USERS:
                location = f"{_short(code.co_filename)}:{frame.f_lineno}"
            is_a_call = code.co_name in ("forward", "__call__") and code.co_varnames[:1] == ("self",)
            if is_a_call and framework_of(owner := frame.f_locals.get("self")):
                modules.append(owner)
            frame = frame.f_back
        module = self._name(modules) if modules else None
        return Place(hash((module, *steps)), module, location or "an unknown line")

    def _name(self, innermost_first: list[Any]) -> str:
        root = innermost_first[-1]
        names = next(
            (names for model, names in self._models if model() is not None and id(root) in names), None
        )
        if names is None:
            names = {id(module): name or type(root).__name__ for name, module in named_modules(root)}
            self._models.appendleft((weakref.ref(root), names))
        return next(names[id(module)] for module in innermost_first if id(module) in names)


@cache
def _short(path: str) -> str:
    """A report gets passed around, so it has no more of a path than finds the file."""
    installed = path.rpartition(f"site-packages{os.sep}")[2]
    return path.removeprefix(os.getcwd() + os.sep) if installed == path else installed
