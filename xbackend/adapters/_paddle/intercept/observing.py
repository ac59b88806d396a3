"""The patches that show an observer each of Paddle's kernels that computes."""

import inspect
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, partial
from typing import Any, NamedTuple

import paddle

from ...._backend import Backend
from ...._core.dtypes import COMPLEXES, INEXACTS
from ...._core.op import Kernel
from ...._intercept import observed
from ...._intercept.calls import Translator
from ...._intercept.observed import ObservedCall, Observer
from ...._intercept.patching import Patches, targets_in
from ...._registry import shared_instance
from ..backend import ADAPTER
from ..dtypes import NAMES
from .layers import FUNCTIONAL
from .observed_ops import KERNELS, OPERATORS
from .patches import first_tensor, in_paddles_words, python_modules

_COMPUTES_NOTHING = re.compile(
    r"(reshape|flatten|squeeze|unsqueeze|transpose|slice|strided_slice|split|split_with_num|unbind|as_strided)_?"
    r"|view_.*|empty.*|shape.*|numel|share_.*|get_.*|set_?|_?run_.*|.*_check_model_nan_inf"
)
_OBSTACLES = {
    observed.RANDOM: re.compile(
        "dropout|random|rand(int|perm)|uniform|gaussian|bernoulli|binomial|multinomial|poisson|dirichlet|gumbel"
        "|exponential|standard_gamma|rrelu|sampl(ing|er|e_neighbors)|center_sample|shuffle_batch|flash|rnn|lstm"
        "|efficient_attention|fractional|dpsgd|fused_(attention|feedforward|dot_product)"
    ),
    observed.HAS_EFFECTS: re.compile(
        "^(c|mp|partial|global|sync|dist|dtensor)_|^all_(gather|reduce|to_all)|^(barrier|broadcast|reduce)_?$"
        "|reduce_scatter|p_send|p_recv|send_v2|recv_v2|reshard|shard_tensor|print|memcpy|read_file|check_numerics|coalesce"
    ),
    observed.NO_TENSOR: re.compile("^full_$"),
    observed.NOT_DENSE: re.compile("^(sparse|strings)_"),
    observed.NOT_UNIQUE: re.compile("^(eig|eigvals|eigh|svd|qr|lu|lstsq)_?$|quant"),
}
# Out of training, the rest of their results are leftover memory.
_MEANINGFUL = {"batch_norm": 3, "sync_batch_norm_": 3}
_ELEMENTWISE = re.compile(
    r"(scale|assign|cast|rsqrt|erf|fill|\w*_like|\w*(elu|swish|sigmoid|tanh|shrink)6?)_?"
)


class _Function(NamedTuple):
    name: str
    translator: Translator | None
    obstacle: str | None
    writes: bool


@cache
def _backend(device: str) -> Backend:
    return shared_instance(ADAPTER, device, None)


class _Call(ObservedCall):
    def __init__(
        self, known: _Function, function: Callable[..., Any], args: Any, kwargs: dict[str, Any]
    ) -> None:
        given = [
            x for arg in (*args, *kwargs.values()) for x in (arg if isinstance(arg, list | tuple) else [arg])
        ]
        tensors = [x for x in given if isinstance(x, paddle.Tensor)]
        self._is_plain = is_plain = all(map(self._has_values, tensors))
        self.obstacle = known.obstacle or (None if is_plain else observed.NOT_DENSE)
        lead = first_tensor(*tensors) if is_plain else None
        backend = _backend("cpu" if lead is None else ADAPTER.device_of(lead))
        # No kernel says which of its tensors it writes to.
        written = tensors if known.writes or "out" in kwargs else ()
        translator = known.translator if is_plain else None
        super().__init__(backend, known.name, function, (args, kwargs), translator, written)
        self.is_elementwise = bool(_ELEMENTWISE.fullmatch(known.name))
        self._meaningful = _MEANINGFUL.get(known.name)

    def _apart(self, x: Any, is_written: bool) -> Any:
        if not self._is_plain:
            return x
        return x.detach().clone() if is_written else x.detach()

    def _cpu(self) -> Backend:
        return _backend("cpu")

    def _copy(self, x: Any) -> Any:
        return x.clone()

    def _is_tracked(self, x: Any) -> bool:
        return not x.stop_gradient and paddle.is_grad_enabled()

    def _has_values(self, x: Any) -> bool:
        return x.is_dense() and id(x.dtype) in NAMES and x._is_initialized()

    def _in_float64(self, option: Any) -> Any:
        if (dtype := NAMES.get(id(option))) in INEXACTS:
            return paddle.complex128 if dtype in COMPLEXES else paddle.float64
        return paddle.CPUPlace() if isinstance(option, paddle.base.core.Place) else option

    def _vjp(self, function: Kernel, primals: list[Any], cotangents: Sequence[Any]) -> Sequence[Any]:
        leaves = [x.detach() for x in primals]
        for leaf in leaves:
            leaf.stop_gradient = False
        with paddle.enable_grad():
            live = [
                pair for pair in zip(function(*leaves), cotangents, strict=True) if not pair[0].stop_gradient
            ]
        if live:  # unlike `paddle.grad`, this may run inside the program's own backward pass
            paddle.autograd.backward(*map(list, zip(*live, strict=True)))
        return [leaf.grad for leaf in leaves]

    def layout(self, x: Any) -> tuple[tuple[int, ...], int, bool]:
        return tuple(x.get_strides()), x.offset // x.element_size(), False


def _observe(
    observer: Observer, known: _Function, function: Callable[..., Any], args: Any, kwargs: dict[str, Any]
) -> Any:
    return (
        _Call(known, function, args, kwargs).offer(observer) if paddle.in_dynamic_mode() else NotImplemented
    )


def _translate(translator: Translator, *args: Any, **kwargs: Any) -> Any:
    return translator(*args, **in_paddles_words(kwargs))


def _describe(name: str, translator: Translator | None) -> _Function:
    return _Function(
        name,
        translator and partial(_translate, translator),
        next((why for why, names in _OBSTACLES.items() if names.search(name)), None),
        (name.endswith("_") and not name.endswith("__")) or name in ("batch_norm", "spectral_norm"),
    )


_KERNELS = {
    name: _describe(name, KERNELS.get(name.removesuffix("_")))
    for name, function in vars(paddle._C_ops).items()
    if inspect.isbuiltin(function) and not _COMPUTES_NOTHING.fullmatch(name)
}
_OPERATORS = {
    name: _describe(name, translator)
    for name, translator in OPERATORS.items()
    if inspect.ismethoddescriptor(getattr(paddle.Tensor, name, None))
}
# With dropout it has no op, and draws.
_ATTENTION = {
    name: _describe(name, each)._replace(obstacle=observed.RANDOM) for name, each in FUNCTIONAL.items()
}
_patches = Patches(
    [
        *targets_in(paddle._C_ops, _KERNELS, also=python_modules()),
        *targets_in(paddle.Tensor, _OPERATORS),
        *targets_in(paddle.nn.functional, _ATTENTION),
    ],
    _observe,
)


@contextmanager
def observing(observer: Observer | None) -> Iterator[None]:
    if observer is not None:
        _backend("cpu")  # it binds Paddle's functions, which must still be Paddle's own
    with _patches.sending_to(observer):
        yield
