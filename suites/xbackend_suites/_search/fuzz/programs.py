"""Drawing a short program: a few steps, which read the inputs and one another's results, some twice."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from ..._model import fills
from ..._model.call import PROGRAM, Call
from ..._model.concrete import ConcreteCall
from ..._model.dtypes import COMPLEX, FLOATS, INEXACT, Array, widen
from ..._model.fills import Fill
from ..._model.inputs import Input, Ref, given
from ..._model.nests import map_nest
from ..._model.op import Op
from ..._model.vocabulary import Check, Derivative
from ..._ops import OPS
from .calls import Unfit, any_view
from .dice import Dice
from .options import any_axis, takes, with_other_options

_DTYPES = {"float32": 10, "bfloat16": 2, "float16": 2, "float64": 2, "complex64": 1.5, "complex128": 0.5}
_ROUND = fills.among(0, 1, -1, 0.5, -0.5, 2, -2, 1.5, 2.5, 3, -3)
_ON_THE_AXES = fills.among(1, -1, 4, -4, 0.5, 1j, 0 - 1j, 2j, 1 + 1j)
_NUMBERS = (0, 0, 1, 2, 0.0, 0.5, -1.0, 3.0)
# A step's derivative is a dense matrix.
_MOST_ELEMENTS = 48
_BATCH = 11
# Ops that drop a part of their operand, and ops that are infinitely steep at the 0 that they may leave.
_DROPPING = ("maximum", "minimum", "clip", "where", "relu", "floor", "trunc", "round", "ceil", "max", "min")
_STEEP = ("sqrt", "sqrt", "log", "reciprocal")
# Ops that set the sign of a zero part, and ops that take it for the side of their branch cut.
_SIGNING = ("negative", "conj")
_CUT = ("sqrt", "log")
# Their poles and jumps are too close together to be found from the ends of an operand's slack.
_PERIODIC = ("tan", "remainder", "floor_divide")


class _Builder:
    """The program so far, with its tensors in the order of their making. `rows` keeps its samples apart."""

    def __init__(self, dice: Dice, dtype: str, dtypes: Sequence[str], rows: bool) -> None:
        self.dice, self.dtype, self.dtypes, self.rows = dice, dtype, dtypes, rows
        self.rng = np.random.default_rng(dice.getrandbits(64))
        self.arrays: list[Array] = []
        self.sources: list[Input | Call] = []

    def input(self, shape: Sequence[int], fill: Fill | None = None, dtype: str | None = None) -> Ref:
        dice, auxiliary = self.dice, dtype is not None
        others = (_ON_THE_AXES,) * 2 if self.dtype in COMPLEX else (_ROUND, fills.scaled(fills.normal, 3))
        fill = fill or dice.pick(fills.normal, fills.normal, fills.positive, *others)
        view = any_view(dice, (), self.dtype, repeats=False) if dice.chance(0.2) else None
        array = Input(tuple(shape), fill).draw(self.rng, dtype or self.dtype, {}).array
        source = given(array, dtype, view=view, auxiliary=auxiliary)
        if self.rows and not self.arrays:
            source = replace(source, shape=("b", *shape[1:]), values=fill)
        self.arrays.append(array)
        self.sources.append(source)
        return Ref(len(self.arrays) - 1, auxiliary)

    def step(self, op: str, *args: Any, **kwargs: Any) -> Ref:
        step = Call(op, args, kwargs)
        concrete = ConcreteCall.of_step(step, self.arrays)
        result = concrete.rounded_result
        if concrete.promoted_dtype not in OPS[op].dtypes or not 0 < result.size <= self.most_elements:
            raise Unfit
        if np.isfinite(widen(result)).mean() < 0.3 or (self.rows and result.shape[:1] != (_BATCH,)):
            raise Unfit
        self.arrays.append(result)
        self.sources.append(step)
        return Ref(len(self.arrays) - 1)

    @property
    def most_elements(self) -> int:
        return _MOST_ELEMENTS * (_BATCH * 4 if self.rows else 1)

    def shape(self, x: Ref) -> tuple[int, ...]:
        return self.arrays[x.index].shape

    def tensor(self, latest: float) -> Ref:
        """With that chance the newest floating tensor, and else any."""
        floating = [
            index
            for index, x in enumerate(self.arrays)
            if x.dtype.name in INEXACT and (not self.rows or x.shape[:1] == (_BATCH,))
        ]
        return Ref(floating[-1] if self.dice.chance(latest) else self.dice.choice(floating))

    def partner(self, x: Ref, number: float = 0.25) -> Any:
        """A second operand for an elementwise op."""
        dice, shape = self.dice, self.shape(x)
        if dice.chance(number):
            return dice.choice(_NUMBERS)
        if dice.chance(0.6):
            other = self.tensor(0)
            if self.rows and len(self.shape(other)) != len(shape):
                raise Unfit
            return other
        return self.input(
            [1 if dice.chance(0.2) else n for n in shape[dice.randint(self.rows, len(shape)) :]]
        )

    def axis(self, x: Ref) -> int:
        rank = len(self.shape(x))
        if rank <= self.rows:
            raise Unfit
        return -1 if self.rows else self.dice.axis(rank)

    def width(self, x: Ref) -> int:
        self.axis(x)
        return self.shape(x)[-1]


StepForm = Callable[[_Builder, str, Ref], Ref]
_FORMS: dict[str, StepForm] = {}
# Of the ops that have a form, those that keep the rows apart.
_BY_ROWS = ("where", "clip", "astype", "matmul", "linear", "rms_norm", "layer_norm", "vecdot")


def _form(*ops: str) -> Callable[[StepForm], StepForm]:
    def add(form: StepForm) -> StepForm:
        _FORMS.update(dict.fromkeys(ops, form))
        return form

    return add


def _options(p: _Builder, op: Op) -> dict[str, Any]:
    options, _ = with_other_options(p.dice, op, next(iter(op.samples.values())), own=False)
    return options


def _elementwise(p: _Builder, op: str, x: Ref) -> Ref:
    operands = [x, p.partner(x)] if OPS[op].promotes else [x]
    return p.step(op, *p.dice.shuffled(operands), **_options(p, OPS[op]))


def _along_an_axis(p: _Builder, op: str, x: Ref) -> Ref:
    options = {name: value for name, value in _options(p, OPS[op]).items() if name != "axis"}
    if p.rows or not takes(OPS[op], "keepdims"):
        return p.step(op, x, **options, axis=p.axis(x))
    return p.step(op, x, **options, **any_axis(p.dice, OPS[op], len(p.shape(x))))


@_form("where")
def _where(p: _Builder, op: str, x: Ref) -> Ref:
    if p.dice.chance(0.3):
        condition = p.input(p.shape(x)[p.rows :], fills.normal, "bool")
    else:
        condition = p.step(p.dice.pick("greater", "less_equal"), p.tensor(0.3), p.partner(x, 0.7))
    if p.rows and len(p.shape(condition)) not in (len(p.shape(x)), len(p.shape(x)) - 1):
        raise Unfit
    return p.step(op, replace(condition, auxiliary=True), *p.dice.shuffled([x, p.partner(x, 0.5)]))


@_form("clip")
def _clip(p: _Builder, op: str, x: Ref) -> Ref:
    return p.step(op, x, **p.dice.pick({"min": 0.0}, {"max": 1.0}, {"min": 0.0, "max": 1.0}, {"min": -1.0}))


@_form("astype")
def _astype(p: _Builder, op: str, x: Ref) -> Ref:
    kind = COMPLEX if p.arrays[x.index].dtype.kind == "c" else FLOATS
    return p.step(op, x, dtype=p.dice.choice([dtype for dtype in kind if dtype in p.dtypes]))


@_form("matmul")
def _matmul(p: _Builder, op: str, x: Ref) -> Ref:
    if not p.rows and p.dice.chance(0.3):
        return p.step(op, x, p.step("matrix_transpose", p.tensor(0.5)))
    return p.step(op, x, p.input((p.width(x), p.dice.randint(1, 4))))


@_form("vecdot")
def _vecdot(p: _Builder, op: str, x: Ref) -> Ref:
    return p.step(op, x, p.dice.pick(x, p.input((p.width(x),))))


@_form("linear")
def _linear(p: _Builder, op: str, x: Ref) -> Ref:
    width = p.dice.randint(1, 4)
    return p.step(op, x, p.input((width, p.width(x))), p.input((width,)) if p.dice.chance(0.5) else None)


@_form("rms_norm", "layer_norm")
def _norm(p: _Builder, op: str, x: Ref) -> Ref:
    width = p.width(x)
    return p.step(op, x, *[p.input((width,)) for _ in range(p.dice.randint(0, 1 + (op == "layer_norm")))])


@_form("cross_entropy")
def _cross_entropy(p: _Builder, op: str, x: Ref) -> Ref:
    targets = p.input(p.shape(x)[:-1], fills.ids(p.width(x)), "int64")
    return p.step(op, x, targets, reduction=p.dice.pick("mean", "sum", "none"))


@_form("reshape")
def _reshape(p: _Builder, op: str, x: Ref) -> Ref:
    return p.step(op, x, p.dice.pick((-1,), (1, -1), tuple(p.dice.shuffled(p.shape(x)))))


@_form("permute_dims")
def _permute_dims(p: _Builder, op: str, x: Ref) -> Ref:
    return p.step(op, x, tuple(p.dice.shuffled(range(len(p.shape(x))))))


@_form("broadcast_to")
def _broadcast_to(p: _Builder, op: str, x: Ref) -> Ref:
    return p.step(op, x, (*p.dice.pick((), (2,)), *[n if n > 1 else 3 for n in p.shape(x)]))


@_form("matrix_transpose", "tril", "triu", "diagonal", "trace")
def _of_matrices(p: _Builder, op: str, x: Ref) -> Ref:
    if len(p.shape(x)) < 2:
        raise Unfit
    return p.step(op, x)


@_form("concat", "stack")
def _joining(p: _Builder, op: str, x: Ref) -> Ref:
    return p.step(op, [x, p.tensor(0.2)], axis=p.axis(x))


@_form("roll", "repeat")
def _by_a_count(p: _Builder, op: str, x: Ref) -> Ref:
    return p.step(op, x, p.dice.randint(1, 2), axis=p.axis(x))


@_form("take")
def _take(p: _Builder, op: str, x: Ref) -> Ref:
    axis = p.axis(x)
    return p.step(op, x, p.input((p.dice.randint(1, 4),), fills.ids(p.shape(x)[axis]), "int64"), axis=axis)


@_form("take_along_axis")
def _take_along_axis(p: _Builder, op: str, x: Ref) -> Ref:
    axis = p.axis(x)
    finder, options = p.dice.pick(("argsort", {}), ("argmax", {"keepdims": True}))
    return p.step(op, x, replace(p.step(finder, x, axis=axis, **options), auxiliary=True), axis=axis)


@_form("index_add")
def _index_add(p: _Builder, op: str, x: Ref) -> Ref:
    axis = p.axis(x)
    length = p.shape(x)[axis]
    return p.step(op, x, p.input((length,), fills.ids(length), "int64"), x, axis=axis)


@cache
def step_forms() -> dict[str, StepForm]:
    """For each op that can be a step. Elementwise ops, and those along an axis, need no form of their own."""
    found: dict[str, StepForm] = {}
    for name, op in OPS.items():
        first = next(iter(op.samples.values()))
        if not op.differentiable or op.call or op.outputs > 1 or name in _PERIODIC:
            continue
        if op.elementwise and len(first.args) == 1 + op.promotes:
            found[name] = _elementwise
        elif len(first.args) == 1 and isinstance(first.args[0], Input) and takes(op, "axis"):
            found[name] = _along_an_axis
    return found | _FORMS


def draw_program(dice: Dice, name: str, dtypes: Sequence[str], mode: bool, having: str | None) -> Call:
    """One of its steps is the op `having`. Raises Unfit where there is no such program in `dtypes`."""
    for _ in range(30):
        try:
            with np.errstate(all="ignore"):
                return _attempt(dice, name, dtypes, mode, having)
        except Unfit:
            continue
    raise Unfit


def _attempt(dice: Dice, name: str, dtypes: Sequence[str], mode: bool, having: str | None) -> Call:
    weights = {dtype: weight for dtype, weight in _DTYPES.items() if dtype in dtypes}
    if not weights:
        raise Unfit
    dtype = dice.weighted(weights)
    checks: dict[Check, float] = {"correctness": 3, "gradient": 6 * (dtype in FLOATS), "invariance": 5 * mode}
    check = dice.weighted(checks)
    p = _Builder(dice, dtype, dtypes, rows=check == "invariance")
    if p.rows:
        p.input((_BATCH, *dice.pick((7,), (17,), (3, 5), (67,))))
    else:
        p.input(
            dice.pick(
                (), (1,), (3,), (5,), (9,), (2, 3), (3, 3), (4, 1), (1, 4), (3, 4), (2, 1, 3), (2, 2, 3)
            )
        )
    plan: list[str | None] = [None] * dice.randint(2, 5)
    if dice.chance(0.25):
        at = dice.randrange(len(plan))
        plan[at : at + 1] = map(dice.choice, (_DROPPING, _STEEP) if dtype in FLOATS else (_SIGNING, _CUT))
    if having:
        plan.insert(dice.randint(0, len(plan)), having)
    for op in plan:
        _add_step(p, op)
    program = renumbered(Call(PROGRAM, name=name, dtype=dtype, check=check), p.sources)
    if having and having not in [step.op for step in program.steps]:
        raise Unfit
    if p.rows:
        return replace(program, along="b", sizes={"b": _BATCH})
    return _differentiated(dice, program) if check == "gradient" else program


def _add_step(p: _Builder, wanted: str | None) -> None:
    dice, forms, count = p.dice, step_forms(), len(p.arrays)
    for _ in range(10):
        op = wanted or dice.choice(
            list(forms) if dice.chance(0.8) else ("add", "multiply", "subtract", "divide")
        )
        if p.rows and op in _FORMS and op not in _BY_ROWS:
            continue
        try:
            forms[op](p, op, p.tensor(1 if wanted else 0.7))
            return
        except (Unfit, ValueError, TypeError, IndexError):  # the reference knows which operands fit
            del p.arrays[count:], p.sources[count:]
    raise Unfit


def _differentiated(dice: Dice, program: Call) -> Call:
    inputs = [
        replace(x, frozen=True) if at and dice.chance(0.2) else x for at, x in enumerate(program.inputs)
    ]
    if all(x.frozen or x.auxiliary for x in inputs):
        raise Unfit
    derivative: Derivative = "jvp" if dice.chance(0.2) else "vjp"
    infinite = derivative == "vjp" and dice.chance(0.15)
    cotangent = Input((), fills.sprinkled(fills.normal, 0.4, [math.inf]) if infinite else fills.normal)
    return replace(program, args=tuple(inputs), derivative=derivative, cotangent=cotangent)


def renumbered(program: Call, sources: Sequence[Input | Call | None]) -> Call:
    """`program` made of these inputs and steps, whose refs count in this order. Unread inputs are dropped."""
    steps = {at: one for at, one in enumerate(sources) if isinstance(one, Call)}
    read = {ref.index for step in steps.values() for ref in step.refs}
    inputs = {at: one for at, one in enumerate(sources) if isinstance(one, Input) and at in read}
    places = {old: new for new, old in enumerate([*inputs, *steps])}
    moved = [with_refs(step, places.__getitem__) for step in steps.values()]
    return replace(program, args=tuple(inputs.values()), steps=tuple(moved))


def with_refs(step: Call, place: Callable[[int], int]) -> Call:
    args, kwargs = map_nest(
        lambda leaf: replace(leaf, index=place(leaf.index)) if isinstance(leaf, Ref) else leaf, step.arguments
    )
    return replace(step, args=args, kwargs=kwargs)
