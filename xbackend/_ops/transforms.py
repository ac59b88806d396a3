"""Functions of functions. Each takes and gives nests, and nests with the gradients and with the others."""

from __future__ import annotations

import math
from functools import partial
from typing import TYPE_CHECKING, Any

from .._core.declare import utility
from .._core.dtypes import FLOATS
from .._core.errors import DTypeError
from .._core.example import VECTOR, Example, OpOf
from .._core.nests import Nest, opened, unflatten
from .._core.op import Kernel, Tensor
from .._transforms.flat_call import FlatCall, tensors_in
from .._transforms.mapping import mapped

if TYPE_CHECKING:
    from .._backend import Backend


def _require_function(fn: Any, op: str) -> None:
    if not callable(fn):
        raise TypeError(f"{op}: fn must be a function, not {type(fn).__name__}")


def _real_tensor(b: Backend, x: Any, what: str) -> Tensor:
    b._require_tensor(x := opened(x), what)
    if b.dtype(x) not in FLOATS:
        raise DTypeError(f"{what} must be real floating, not {b.dtype(x)}")
    return x


def _jacobian(b: Backend, fn: Kernel, x: Any, op: str) -> Tensor:
    _require_function(fn, op)
    point, out = _real_tensor(b, x, f"{op}: x"), _real_tensor(b, fn(x), f"{op}: the result")
    count = math.prod(out.shape)
    seeds = b.reshape(b.eye(count, dtype=b.dtype(out)), (count, *out.shape))
    rows = b.vmap(lambda seed: opened(b.vjp(fn, (x,), seed)[1][0]))(seeds)
    return unflatten(x, [b.reshape(rows, (*out.shape, *point.shape))])


class Transforms:
    @utility(Example(OpOf("sum")))
    def vmap(self: Backend, fn: Kernel, in_axes: Any = 0, out_axes: Any = 0) -> Kernel:
        """`fn` on each slice of its arguments along `in_axes`, with its results stacked along `out_axes`.

        Each is one axis for all tensors, or a tuple with an entry for each argument or result, which may be a
        nest. None leaves an argument whole, as keywords are. `fn` may be called any number of times.
        """
        _require_function(fn, "vmap")
        return lambda *args, **keywords: mapped(self, fn, in_axes, out_axes, *args, **keywords)

    def _vectorized(self: Backend, fn: Kernel, stacks: list[Tensor]) -> list[Tensor] | None:
        """The framework's own `vmap` of a flat `fn` along the first axes; None where it may be wrong."""
        return None

    @utility(Example(OpOf("sum")))
    def checkpoint(self: Backend, fn: Kernel) -> Kernel:
        """`fn`, whose gradient computes its intermediate tensors again and so need not keep them.

        Pass its parameters as arguments: a tensor in its closure gets the right gradient, but may save no
        memory.
        """
        _require_function(fn, "checkpoint")

        def checkpointed(*args: Any, **keywords: Any) -> Nest:
            call = FlatCall(self, fn, args, keywords)
            # Each framework's way would add a tensor's gradients in another order.
            run = call if self.mode == "reproducible" else partial(self._recomputing, call)
            outputs = run(*tensors_in(self, (args, keywords)))
            return call.result.filled(outputs)

        return checkpointed

    def _recomputing(self: Backend, fn: Kernel, *tensors: Tensor) -> list[Tensor]:
        """A flat `fn` of `tensors`, which keeps as little for its gradient as the framework allows."""
        return list(fn(*tensors))

    @utility(Example(OpOf("sum")))
    def compile(self: Backend, fn: Kernel) -> Kernel:
        """`fn` under the framework's compiler, or as it is where there is none, and in a mode.

        It must depend on nothing that changes but its arguments. Once compiled, bad ids and matrices give NaN
        and not an error.
        """
        _require_function(fn, "compile")
        return fn if self.mode else self._compiled(fn)

    def _compiled(self: Backend, fn: Kernel) -> Kernel:
        return fn

    @utility(Example(OpOf("square"), VECTOR))
    def jacobian(self: Backend, fn: Kernel, x: Tensor) -> Tensor:
        """The derivative of each element of the real `fn(x)` by each of `x`, the result's axes first."""
        return _jacobian(self, fn, x, "jacobian")

    @utility(Example(OpOf("square"), VECTOR))
    def hessian(self: Backend, fn: Kernel, x: Tensor) -> Tensor:
        """The second derivatives of `fn(x)`: its axes, and then those of `x` twice."""
        _require_function(fn, "hessian")
        return _jacobian(self, lambda x: _jacobian(self, fn, x, "hessian"), x, "hessian")
