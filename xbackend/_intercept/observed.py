"""A framework's call as an observer sees it: to be run, translated, and repeated on other tensors."""

from __future__ import annotations

import copy
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, Self, TypeAlias

import numpy as np

from .._core.op import DECLARED, Kernel, Tensor
from .calls import OpCall, Translator

if TYPE_CHECKING:
    from .._backend import Backend

RANDOM = "it draws random numbers"
NOT_UNIQUE = "its result is not unique"
HAS_EFFECTS = "it may do more than compute"
NO_TENSOR = "it reads no tensor"
NOT_DENSE = "its tensors are not plain, dense ones"


class AsOp(NamedTuple):
    """The call as `backend.<op>(*args, **kwargs)`. `results` turns the framework's results into that op's."""

    op: str
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    results: Callable[[Sequence[Tensor]], list[Tensor]]


class ObservedCall:
    """One call that a program makes of its framework. `xb.observe` hands them out.

    name: the framework's own name for the function or kernel.
    backend: the one for the call's device.
    inputs: its tensors as they were before the call, in their layouts, and outside any graph.
    tracked: for each input, whether a gradient may be taken for it.
    numbers: the Python numbers among its arguments.
    obstacle: why it must not be repeated and compared, or None.
    can_repeat_gradient: False where `gradients` would change the program's own.
    is_elementwise: whether it is known to treat each position apart.
    product_dtype: a narrower dtype to which the program lets this product round its operands, or None.
    node: on torch, the number of the autograd node that it belongs to; else None.
    in_backward: whether torch's backward pass makes the call. The other frameworks' can't be observed.
    """

    obstacle: str | None = None
    can_repeat_gradient = True
    is_elementwise = False
    product_dtype: str | None = None
    node: int | None = None
    in_backward = False
    # How many of the results mean anything, where not all. The rest are a kernel's scratch.
    _meaningful: int | None = None

    def __init__(
        self,
        backend: Backend,
        name: str,
        function: Callable[..., Any],
        arguments: tuple[Sequence[Any], dict[str, Any]],
        translator: Translator | None = None,
        written: Collection[Tensor] = (),
    ) -> None:
        self.backend, self.name = backend, name
        self._function, self._arguments, self._translator = function, arguments, translator
        leaves = list(_leaves(arguments))
        given = [leaf for leaf in leaves if backend.is_tensor(leaf)]
        self.numbers = [leaf for leaf in leaves if isinstance(leaf, int | float | complex)]
        self._written = [at for at, x in enumerate(given) if any(x is other for other in written)]
        self._given = given
        self.inputs = [self._apart(x, at in self._written) for at, x in enumerate(given)]
        self._returned: Any = None
        self._results: list[Tensor] | None = None

    # Each adapter's part

    def _apart(self, x: Tensor, is_written: bool) -> Tensor:
        """`x` outside any graph, and safe from the call if that writes to it."""
        raise NotImplementedError

    def _cpu(self) -> Backend:
        raise NotImplementedError

    def _copy(self, x: Tensor) -> Tensor:
        """A copy to be written to, through which gradients pass."""
        raise NotImplementedError

    def _is_tracked(self, x: Tensor) -> bool:
        raise NotImplementedError

    def _in_float64(self, option: Any) -> Any:
        """An argument that is no tensor, with float64 for a floating dtype and the CPU for a device."""
        raise NotImplementedError

    def _vjp(
        self, function: Kernel, primals: list[Tensor], cotangents: Sequence[Tensor]
    ) -> Sequence[Tensor | None]:
        """By the framework alone, since the program may be inside one of the backend's own transforms."""
        raise NotImplementedError

    def _has_values(self, x: Tensor) -> bool:
        return True

    def layout(self, x: Tensor) -> tuple[tuple[int, ...], int, bool]:
        """The strides and the offset of `x` in elements, and whether it is conjugated lazily."""
        raise NotImplementedError

    def after_node(self, receive: Callable[[list[Tensor]], None]) -> None:
        """In a backward pass, has `receive` called with the gradients that the call's node ends with."""
        raise NotImplementedError

    def parts(self) -> Sequence[ObservedCall]:
        """The call, after it has run; or one for each tensor, if it does the same to a list of them."""
        return [self]

    # The same on every framework

    @property
    def tracked(self) -> list[bool]:
        return [self._is_tracked(x) for x in self._given]

    def run(self) -> list[Tensor]:
        """The tensors that it gives, or else those that it writes to. It is run only once."""
        if self._results is None:
            args, kwargs = self._arguments
            self._returned = self._function(*args, **kwargs)
            results = [x for x in _leaves(self._returned) if self.backend.is_tensor(x)][: self._meaningful]
            self._results = list(
                filter(self._has_values, results or [self._given[at] for at in self._written])
            )
            if results and not self._results:
                self.obstacle = NOT_DENSE
        return self._results

    def offer(self, observer: Observer) -> Any:
        """What the program gets."""
        observer(self)
        self.run()
        return self._returned

    def with_inputs(self, tensors: Sequence[Tensor]) -> Self:
        """The same call of other tensors, which it leaves unchanged. It has yet to be run."""
        other = copy.copy(self)
        other.inputs, other._results = list(tensors), None
        other._given = [self._copy(x) if at in self._written else x for at, x in enumerate(tensors)]
        other._arguments = self._among(other._given)
        return other

    def in_float64(self, arrays: Sequence[np.ndarray], rounding: Callable[[float], float] = float) -> Self:
        """The same call on the CPU, of wide arrays. Its Python floats go through `rounding`."""
        cpu = self._cpu()
        other = self.with_inputs([cpu.asarray(array) for array in arrays])
        other.backend = cpu
        other._arguments = _mapped(
            lambda x: rounding(x) if type(x) is float else self._in_float64(x), other._arguments
        )
        return other

    def as_op(self) -> AsOp | None:
        """None where the library has no op for it."""
        if self._translator is None:
            return None
        args, kwargs = self._among(self.inputs)
        try:
            call = self._translator(self.backend, *args, **kwargs)
        except TypeError:  # an argument that the translator doesn't know
            return None
        if not isinstance(call, OpCall) or not DECLARED[call.op].is_public:
            return None

        def results(given: Sequence[Tensor]) -> list[Tensor]:
            many = isinstance(self._returned, list | tuple) and self._meaningful != 1
            return list(_leaves(call.from_framework(given if many else given[0])))

        return AsOp(call.op, *DECLARED[call.op].spelled(call.args), results)

    def gradients(
        self,
        places: Sequence[int],
        cotangents: Sequence[Tensor],
        choose: Callable[[list[Tensor]], Sequence[Tensor]],
    ) -> list[Tensor]:
        """The vjp of a repeat, for the inputs at `places`. `choose` picks what is differentiated."""

        def repeat(*primals: Tensor) -> tuple[Tensor, ...]:
            replaced = dict(zip(places, primals, strict=True))
            return tuple(choose(self.with_inputs([replaced.get(*at) for at in enumerate(self.inputs)]).run()))

        primals = [self.inputs[at] for at in places]
        pairs = zip(self._vjp(repeat, primals, cotangents), primals, strict=True)
        return [self.backend.zeros_like(x) if gradient is None else gradient for gradient, x in pairs]

    def _among(self, tensors: Sequence[Tensor]) -> Any:
        rest = iter(tensors)
        return _mapped(lambda leaf: next(rest) if self.backend.is_tensor(leaf) else leaf, self._arguments)


Observer: TypeAlias = Callable[[ObservedCall], None]


def _leaves(nest: Any) -> Iterator[Any]:
    if isinstance(nest, list | tuple | dict):
        for item in nest.values() if isinstance(nest, dict) else nest:
            yield from _leaves(item)
    else:
        yield nest


def _mapped(function: Callable[[Any], Any], nest: Any) -> Any:
    """Unlike `tree_map`, it makes a plain list or tuple of a framework's own kinds, such as a shape."""
    if isinstance(nest, dict):
        return {key: _mapped(function, item) for key, item in nest.items()}
    if isinstance(nest, list | tuple):
        return (list if isinstance(nest, list) else tuple)(_mapped(function, item) for item in nest)
    return function(nest)
