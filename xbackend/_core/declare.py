"""Declaring a method of `Backend` as an op. There is a decorator for each kind of op.

A mistake in a declaration raises at import, and names the op.
"""

from __future__ import annotations

import inspect
import types
import typing
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, TypeVar

from .dtypes import ANY, Domain
from .example import CALL_DTYPE, MATRIX, Example
from .op import DECLARED, Kernel, Kind, Op, Rounding, require_arity

Method = TypeVar("Method", bound=Callable[..., Any])

EXACT, SPREADING, ONCE = Rounding.EXACT, Rounding.SPREADING, Rounding.ONCE
SUMMING, ALGEBRAIC, ANALYTIC = Rounding.SUMMING, Rounding.ALGEBRAIC, Rounding.ANALYTIC
ELEMENTARY, ELIMINATION, ITERATION = Rounding.ELEMENTARY, Rounding.ELIMINATION, Rounding.ITERATION
# The dtypes that a primitive's body serves: it has none, so each framework must spell the op.
PRIMITIVE = ()

_USUAL_OPERANDS = ("x", "x1", "x2", "arrays")
_NUMBERS = (bool, int, float, complex)
# The types that a parameter takes as they are, by the type of its annotation.
_PLAIN_TYPES: dict[Any, tuple[type, ...]] = {
    bool: (bool,),
    int: (int,),
    float: (float, int),
    complex: (complex, float, int),
    str: (str,),
    type(None): (type(None),),
}


@dataclass(frozen=True)
class _Declarer:
    kind: Kind

    def __call__(
        self,
        rounding: Rounding,
        domain: Domain = ANY,
        *,
        operands: tuple[str, ...] | None = None,
        scalars: bool = False,
        widens: bool | None = None,
        body: tuple[str, ...] | None = None,
        check: Kernel | None = None,
        contract: Kernel | None = None,
        returns: Kernel | None = None,
        gradient: Kernel | None = None,
        differentiable: bool = True,
        formula: Kernel | None = None,
        example: Example | None = None,
        in_linalg: bool = False,
        later: tuple[str, ...] = (),
    ) -> Callable[[Method], Method]:
        """Declare an op. The method's docstring is its contract, and the body its composed default.

        rounding: how it rounds, from which the modes' treatment of it follows.
        domain: the dtypes for which it is defined.
        operands: the parameters that are promoted to one dtype. Needed unless the only tensors are called
            x, x1, x2 or arrays.
        scalars: an operand may be a Python number.
        widens: 16-bit operands go through float32 in the body and the rule. By default, if it rounds.
        body: the dtypes that the body serves, if not the whole domain; PRIMITIVE if there is no body.
        check: `check(b, *args)` raises for bad arguments.
        contract: `contract(b, run, *args)` checks and normalizes arguments, and calls the kernel `run`.
        returns: the named tuple that wraps the results.
        gradient: the rule `gradient(b, cotangent, out, *args)`. It gives the gradient of the one operand, or
            a tuple with one for each, which may still have the broadcast shape. A complex cotangent takes
            the conjugate of the derivative.
        differentiable: False if no result has a gradient, as for all that is created from nothing.
        formula: for an ELEMENTARY op, its value from the operators of `_algorithms.float32`.
        example: a valid call. Needed unless a matrix for each required parameter is one.
        in_linalg: `b.linalg` has it too, as it has the whole family of that name.
        later: keywords that came after the op was released. They are no part of its canonical arguments: a
            call that sets one goes to the op `_NAME_with_options`.
        """

        def declare(method: Method) -> Method:
            _, *everything = inspect.signature(method).parameters.values()
            parameters = [parameter for parameter in everything if parameter.name not in later]
            family = method.__module__.removeprefix("xbackend._ops.").partition(".")[0]
            places = _operand_places(method.__name__, parameters, operands)
            op = Op(
                name=method.__name__,
                family=family,
                kind=self.kind,
                method=method,
                signature=inspect.signature(method).replace(parameters=everything),
                parameters=tuple(parameter.name for parameter in parameters),
                defaults=tuple(parameter.default for parameter in parameters),
                positional=sum(parameter.kind != parameter.KEYWORD_ONLY for parameter in parameters),
                variadic=any(parameter.kind == parameter.VAR_POSITIONAL for parameter in parameters),
                settings=_settings(parameters, method.__globals__),
                domain=domain,
                rounding=rounding,
                widens=rounding not in (EXACT, SPREADING) if widens is None else widens,
                operands=places,
                scalars=scalars,
                body_dtypes=domain.dtypes if body is None else body,
                differentiable=differentiable and self.kind != "creation",
                gradient=gradient,
                formula=formula,
                check=check,
                contract=contract,
                returns=returns,
                example=example or (None if self.kind == "utility" else _plain_example(parameters, places)),
                in_linalg=in_linalg or (family == "linalg" and not method.__name__.startswith("_")),
                later=later,
            )
            _check(op)
            DECLARED[op.name] = op
            return method

        return declare


elementwise, reduction, movement = _Declarer("elementwise"), _Declarer("reduction"), _Declarer("movement")
product, matrix, creation = _Declarer("product"), _Declarer("matrix"), _Declarer("creation")


def utility(example: Example | None) -> Callable[[Method], Method]:
    """Declare an op whose body is the op itself, and checks its arguments. Only file I/O has no example."""
    return _Declarer("utility")(EXACT, operands=(), example=example)


def _operand_places(
    name: str, parameters: list[inspect.Parameter], operands: tuple[str, ...] | None
) -> tuple[int, ...]:
    tensors = [
        each.name for each in parameters if "Tensor" in each.annotation or "Operand" in each.annotation
    ]
    if operands is None and not set(tensors) <= set(_USUAL_OPERANDS):
        raise TypeError(f"{name} must say which of its tensors {tensors} are operands")
    for operand in operands or ():
        if operand not in tensors:
            raise TypeError(f"{name} has no tensor {operand!r} to be an operand; it has {tensors}")
    chosen = tensors if operands is None else operands
    return tuple(at for at, parameter in enumerate(parameters) if parameter.name in chosen)


def _settings(
    parameters: list[inspect.Parameter], scope: dict[str, Any]
) -> tuple[tuple[int, tuple[type, ...]], ...]:
    """The place and the types of each parameter that is a plain flag, number or word, under any alias."""
    annotations = types.SimpleNamespace(__annotations__={each.name: each.annotation for each in parameters})
    found = []
    for at, hint in enumerate(typing.get_type_hints(annotations, scope).values()):
        is_union = typing.get_origin(hint) in (typing.Union, types.UnionType)
        kinds = [
            type(typing.get_args(part)[0]) if typing.get_origin(part) is Literal else part
            for part in (typing.get_args(hint) if is_union else (hint,))
        ]
        # Where any kind of number will do, its kind chooses a dtype, and must be left as it is.
        if all(kind in _PLAIN_TYPES for kind in kinds) and sum(kind in _NUMBERS for kind in kinds) <= 1:
            found.append((at, tuple(plain for kind in kinds for plain in _PLAIN_TYPES[kind])))
    return tuple(found)


def _plain_example(parameters: list[inspect.Parameter], operands: tuple[int, ...]) -> Example:
    matrices = [MATRIX for at in operands if parameters[at].default is inspect.Parameter.empty]
    takes_dtype = not operands and any(parameter.name == "dtype" for parameter in parameters)
    return Example(*matrices, **({"dtype": CALL_DTYPE} if takes_dtype else {}))


def _check(op: Op) -> None:
    whole_body = op.body_dtypes == op.domain.dtypes
    mistakes = {
        "is declared twice": op.name in DECLARED,
        "has no docstring to be its contract": not op.method.__doc__,
        "has a body for dtypes outside its domain": not set(op.body_dtypes) <= set(op.domain.dtypes),
        "adds many terms, so it can't be EXACT, SPREADING or ONCE": (
            op.kind in ("product", "matrix") and op.rounding in (EXACT, SPREADING, ONCE)
        ),
        "needs a body, which the modes run": (
            op.rounding in (SPREADING, ANALYTIC, ELIMINATION) and not whole_body
        )
        or (op.rounding is ALGEBRAIC and not op.body_dtypes),
        "must have a formula and a gradient rule if it is ELEMENTARY, and else no formula": (
            (op.rounding is ELEMENTARY) != (op.formula is not None) or bool(op.formula and not op.gradient)
        ),
        "has a gradient rule, and is said not to be differentiable": op.gradient and not op.differentiable,
    }
    for mistake, is_made in mistakes.items():
        if is_made:
            raise TypeError(f"{op.name} {mistake}")
    for role, fn, leading in (
        ("the check", op.check, ("b",)),
        ("the contract", op.contract, ("b", "run")),
        ("the gradient rule", op.gradient, ("b", "cotangent", "out")),
        ("the formula", op.formula, ()),
    ):
        if fn is not None:
            require_arity(fn, op, leading, role)
    if op.example is not None:
        try:
            op.signature.bind(*op.example.args, **op.example.keywords)
        except TypeError as error:
            raise TypeError(f"{op.name} needs an example that fits its signature: {error}") from None
