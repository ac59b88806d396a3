"""Records what an adapter does with its framework, as Python statements.

The adapter's modules are given a stand-in for the framework. All that comes of it (functions, tensors,
optimizers) is a stand-in too, which passes each use on to the real thing and writes it down. So a script
has the framework's calls with their final arguments, and none of the adapter's code.
"""

import builtins
import contextlib
import operator
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from .._model.errors import UsageError
from .._search import literals
from .program import Program, Statement, variables

_PLAIN = (type(None), bool, int, float, complex, str, bytes)
# Where one of these changes neither shape nor dtype, it is the adapter's care: few scripts need it.
_COPYING = {"array", "assign", "astype", "clone", "contiguous", "detach", "expand", "long", "reshape"}
_COPYING |= {"stop_gradient", "to", "view_as"}


class NoScript(UsageError):
    """This case can't be written with the framework and NumPy alone."""


class Recorder:
    def __init__(self, after_each_statement: Callable[[], None] = lambda: None) -> None:
        self.program = Program()
        self.recording = False
        """Until then statements stay only if something recorded uses them."""
        self._after_each_statement = after_each_statement
        self._block = self.program.statements
        self._outer_blocks: list[list[Statement]] = []
        self._arrays: dict[str, np.ndarray] = {}
        self._constants: dict[int, Traced] = {}
        self._numpy_steps_left: int | None = None
        self._not_from_the_case: set[str] = set()

    def stand_in_for(self, framework: str) -> None:
        """From now on, an adapter that imports `framework` gets a stand-in. There is no way back."""
        real_import = builtins.__import__

        def tracing_import(
            name: str, scope: Any = None, _: Any = None, names: Any = (), level: int = 0
        ) -> Any:
            module = real_import(name, scope, _, names, level)
            by_adapter = (scope or {}).get("__name__", "").startswith("xbackend.adapters.")
            if by_adapter and not level and name.partition(".")[0] == framework:
                return Traced(self, module, module.__name__)
            return module

        builtins.__import__ = tracing_import  # type: ignore[assignment]

    def write(
        self, code: str, stem: str | None = None, *, needed: bool = True, prelude: str = ""
    ) -> Statement:
        statement = Statement(
            code, stem and self.program.variable(stem), needed and self.recording, prelude=prelude
        )
        self._block.append(statement)
        if self.recording:
            self._after_each_statement()
        return statement

    def run(
        self,
        code: str,
        action: Callable[[], Any],
        *,
        stem: str = "t",
        effect: bool = False,
        prelude: str = "",
        copied: Any = None,
    ) -> Any:
        """Write `code`, then do what it says. In that order, since the process may not survive it."""
        if self._numpy_steps_left is not None:
            self._numpy_steps_left -= 1
            if self._numpy_steps_left < 0:
                raise NoScript("the formula is long")
        statement = self.write(code, stem, prelude=prelude)
        try:
            result = action()
        except Exception as error:
            statement.error, statement.needed = error, False
            raise
        used = variables(code)
        if not self.recording or (used and self._not_from_the_case.issuperset(used)):
            self._not_from_the_case.add(str(statement.target))
        # To learn what is going on, the adapter asks torch's private modules, or tries a tensor of its own.
        is_question = "._C." in code or statement.target in self._not_from_the_case
        statement.needed = self.recording and (effect or (result is None and not is_question))
        if type(copied) is Traced and _is_alike(copied._value, result):
            statement.copy_of = copied._code
        return self.wrap(result, str(statement.target))

    def call(self, function: Any, code: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        written = len(self._block)
        args, kwargs = _map_nest(self._callback, (args, kwargs))
        registers = len(self._block) > written and len(args) == 1  # a decorator, such as `function.vjp`
        spelled = [*map(self.source, args), *[f"{key}={self.source(arg)}" for key, arg in kwargs.items()]]
        owner, _, name = code.rpartition(".")
        subject = (
            Traced(self, getattr(function, "__self__", None), owner) if "«" in owner else [*args, None][0]
        )
        args, kwargs = unwrap((args, kwargs))
        in_place = code.endswith("_") and not code.endswith("__")
        return self.run(
            f"{code}({', '.join(spelled)})",
            lambda: function(*args, **kwargs),
            effect=in_place or registers,
            copied=subject if name in _COPYING else None,
        )

    def wrap(self, value: Any, code: str) -> Any:
        """`value`, which `code` gives, with stand-ins for all in it but plain data."""
        if type(value) in _PLAIN or (isinstance(value, np.generic) and self._numpy_steps_left is None):
            return value
        if isinstance(value, type) and issubclass(value, BaseException):
            return value  # `except` takes no stand-in
        if isinstance(value, list | tuple):
            return _like(value, [self.wrap(item, f"{code}[{at}]") for at, item in enumerate(value)])
        return self._constants[id(value)] if id(value) in self._constants else Traced(self, value, code)

    def attribute(self, owner: "Traced", name: str) -> Any:
        if name == "items" and isinstance(owner._value, dict):
            return lambda: [(key, owner[key]) for key in owner._value]
        found = self.wrap(getattr(owner._value, name), f"{owner._code}.{name}")
        if type(found) is Traced and "«" not in found._code:
            self._constants[id(found._value)] = found  # so that `x.dtype is torch.float32` holds
        return found

    def source(self, value: Any) -> str:
        if type(value) is Traced:
            return value._code
        if isinstance(value, np.ndarray):
            return self._array(value)
        if isinstance(value, float | complex | np.number):
            return literals.number(value)
        if isinstance(value, list | tuple):
            items = ", ".join(map(self.source, value))
            return f"[{items}]" if isinstance(value, list) else f"({items}{',' * (len(value) == 1)})"
        if isinstance(value, dict):
            return "{" + ", ".join(f"{self.source(k)}: {self.source(v)}" for k, v in value.items()) + "}"
        if isinstance(value, slice):
            return f"slice{self.source((value.start, value.stop, value.step))}"
        if type(value) in _PLAIN or value is ... or isinstance(value, range):
            return repr(value)
        if isinstance(value, np.dtype | type):
            return f"np.dtype({np.dtype(value).name!r})"
        raise NoScript(f"the framework is given a {type(value).__name__}, which a script can't spell")

    def subscript(self, index: Any) -> str:
        def part(item: Any) -> str:
            if not isinstance(item, slice):
                return "..." if item is ... else self.source(item)
            ends = ["" if end is None else self.source(end) for end in (item.start, item.stop, item.step)]
            return ":".join(ends).removesuffix(":") if item.step is None else ":".join(ends)

        return f"[{', '.join(map(part, index)) or '()'}]" if type(index) is tuple else f"[{part(index)}]"

    def enter(self, statement: Statement) -> None:
        statement.body = []
        self._outer_blocks.append(self._block)
        self._block = statement.body

    def leave(self) -> None:
        self._block = self._outer_blocks.pop()

    @contextlib.contextmanager
    def muted(self) -> Iterator[None]:
        """What happens inside is not written down."""
        was_recording, self.recording = self.recording, False
        self.enter(Statement(""))
        try:
            yield
        finally:
            self.leave()
            self.recording = was_recording

    @contextlib.contextmanager
    def following_numpy(self, most_steps: int) -> Iterator[None]:
        """Inside, NumPy's scalars get stand-ins too, and a value that has escaped its stand-in is refused."""
        self._numpy_steps_left = most_steps
        try:
            yield
        finally:
            self._numpy_steps_left = None

    def name_of(self, array: np.ndarray) -> str:
        """As `source`, but an array that the script has already is not written again."""
        for name, known in self._arrays.items():
            if (known.dtype, known.shape, known.tobytes()) == (array.dtype, array.shape, array.tobytes()):
                return name
        return self._array(array)

    def _array(self, array: np.ndarray) -> str:
        if self._numpy_steps_left is not None:
            raise NoScript("a formula would hold what it is meant to compute")
        # The layout matters where the framework is handed the array as it is.
        if backwards := tuple(axis for axis, step in enumerate(array.strides) if step < 0):
            return f"np.flip({self._array(np.flip(array, backwards))}, {backwards})"
        if array.flags.f_contiguous and not array.flags.c_contiguous:
            return f"{self._array(array.T)}.T"
        code, changes = literals.array_source(array, self._arrays)
        if array.size <= 4 and len(code) <= 50:
            return code
        name = self.program.variable("a")
        statement = Statement("\n".join([code, *[name + change for change in changes]]), name)
        # At the top level, so that a function defined in between doesn't hide it.
        top = self.program.statements
        top.insert(sum(1 for earlier in top if (earlier.target or "").startswith("«a:")), statement)
        if array.size > 4 and self.recording:
            self._arrays[name] = array.copy()
        return name

    def _callback(self, function: Any) -> Any:
        """A function that the framework calls back, as `mx.vjp` does, becomes a `def`."""
        if type(function) is Traced or not callable(function) or isinstance(function, type):
            return function
        definition = self.write("", "f", needed=False)
        definition.code, definition.body = f"def {definition.target}(*_):", []

        def called(*args: Any) -> Any:
            names = [self.program.variable("p") for _ in args]
            definition.code = f"def {definition.target}({', '.join(names)}):"
            self.enter(definition)
            try:
                result = function(*map(self.wrap, args, names))
                self.write(f"return {self.source(result)}")
                return unwrap(result)
            finally:
                self.leave()

        return Traced(self, called, str(definition.target))


class Traced:
    """Stands in for `_value`, which the script knows as `_code`."""

    __slots__ = ("__weakref__", "_code", "_recorder", "_value")
    _recorder: Recorder
    _value: Any
    _code: str

    def __init__(self, recorder: Recorder, value: Any, code: str) -> None:
        for slot, content in (("_recorder", recorder), ("_value", value), ("_code", code)):
            object.__setattr__(self, slot, content)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self._value)

    def __instancecheck__(self, instance: Any) -> bool:
        return isinstance(instance, self._value)

    def __mro_entries__(self, bases: Any) -> tuple[type]:
        return (self._value,)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__array"):
            raise AttributeError(name)
        return self._recorder.attribute(self, name)

    def __setattr__(self, name: str, value: Any) -> None:
        code = f"{self._code}.{name} = {self._recorder.source(value)}"
        self._recorder.run(code, lambda: setattr(self._value, name, unwrap(value)))

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self._recorder.call(self._value, self._code, args, kwargs)

    def __getitem__(self, index: Any) -> Any:
        code = self._code + self._recorder.subscript(index)
        return self._recorder.run(code, lambda: self._value[unwrap(index)])

    def __setitem__(self, index: Any, value: Any) -> None:
        code = f"{self._code}{self._recorder.subscript(index)} = {self._recorder.source(value)}"
        self._recorder.run(code, lambda: operator.setitem(self._value, *unwrap((index, value))))

    def __iter__(self) -> Iterator[Any]:
        return iter(self._recorder.run(f"list({self._code})", lambda: list(self._value)))

    def __enter__(self) -> None:
        if self._matters:
            self._recorder.enter(self._recorder.write(f"with {self._code}:", needed=False))
        self._value.__enter__()

    def __exit__(self, *error: Any) -> Any:
        if self._matters:
            self._recorder.leave()
        return self._value.__exit__(*error)

    @property
    def _matters(self) -> bool:
        """In a script, gradients are on anyway."""
        return type(self._value).__name__ != "enable_grad"

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        return np.array(self._value, dtype)

    def __array_function__(self, function: Any, _: Any, args: Any, kwargs: Any) -> Any:
        code = f"{function.__module__.replace('numpy', 'np')}.{function.__name__}"
        return self._recorder.call(function, code, args, kwargs)

    def __array_ufunc__(self, function: Any, method: str, *args: Any, **kwargs: Any) -> Any:
        if not hasattr(np, function.__name__):
            raise NoScript(f"NumPy has no {function.__name__}")
        code = f"np.{function.__name__}.{method}".removesuffix(".__call__")
        return self._recorder.call(getattr(function, method), code, args, kwargs)


def _recording_operator(
    function: Callable[..., Any], template: str, reflected: bool = False
) -> Callable[..., Any]:
    def method(self: Traced, *others: Any) -> Any:
        operands = (*others, self) if reflected else (self, *others)
        if not self._recorder.recording and "«" not in self._code:
            return function(*unwrap(operands))  # as in the annotation `torch.Tensor | None`
        code = template.format(*map(self._recorder.source, operands))
        return self._recorder.run(code, lambda: function(*unwrap(operands)))

    return method


def _unrecorded_operator(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda self, *others: function(self._value, *unwrap(others))


_ARITHMETIC = {"add": "+", "sub": "-", "mul": "*", "truediv": "/", "floordiv": "//", "mod": "%", "pow": "**"}
_ARITHMETIC |= {"matmul": "@", "and": "&", "or": "|", "xor": "^", "lshift": "<<", "rshift": ">>"}
_COMPARISONS = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}
for _name, _sign in (_ARITHMETIC | _COMPARISONS).items():
    _function = getattr(operator, f"__{_name}__")
    setattr(Traced, f"__{_name}__", _recording_operator(_function, f"({{}} {_sign} {{}})"))
    if _name in _ARITHMETIC:
        setattr(
            Traced, f"__r{_name}__", _recording_operator(_function, f"({{}} {_sign} {{}})", reflected=True)
        )
for _name, _template in {"neg": "(-{})", "pos": "(+{})", "invert": "(~{})", "abs": "abs({})"}.items():
    setattr(Traced, f"__{_name}__", _recording_operator(getattr(operator, _name), _template))
for _function in (bool, int, float, complex, len, hash, str, repr, format, operator.index, operator.contains):
    setattr(Traced, f"__{_function.__name__}__", _unrecorded_operator(_function))


def _is_alike(first: Any, second: Any) -> bool:
    if not (hasattr(first, "dtype") and type(first) is type(second)) or isinstance(first, np.ndarray):
        return False
    return bool(first.dtype == second.dtype and tuple(first.shape) == tuple(second.shape))


def unwrap(nest: Any) -> Any:
    return _map_nest(lambda leaf: leaf._value if type(leaf) is Traced else leaf, nest)


def _map_nest(function: Callable[[Any], Any], nest: Any) -> Any:
    if type(nest) is dict:
        return {key: _map_nest(function, item) for key, item in nest.items()}
    if type(nest) is not Traced and isinstance(nest, list | tuple):
        return _like(nest, [_map_nest(function, item) for item in nest])
    return function(nest)


def _like(sequence: Any, items: list[Any]) -> Any:
    """`items` in the type of `sequence`, which may be a named tuple or a framework's shape."""
    if all(map(operator.is_, sequence, items)):
        return sequence
    return getattr(type(sequence), "_make", type(sequence))(items)
