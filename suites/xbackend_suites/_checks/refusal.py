"""Cases whose right result is one of the contract's errors."""

import builtins

import numpy as np

import xbackend as xb

from .._model.concrete import ConcreteCall
from .._model.dtypes import widen
from .._model.nests import leaves
from .compare import Outcome, fetch


def exception_named(name: str) -> type[Exception]:
    found = getattr(builtins, name, None) or getattr(xb, name, None)
    if not (isinstance(found, type) and issubclass(found, Exception)):
        raise ValueError(f"unknown exception {name!r}; give one of Python's or xbackend's")
    return found


class Refusal:
    def __init__(self, concrete: ConcreteCall) -> None:
        self.concrete = concrete
        self.expected = exception_named(str(concrete.call.raises))

    def judge(self, backend: xb.Backend) -> Outcome:
        raw, name = backend.mode == "raw", self.expected.__name__
        tensors = self.concrete.tensors(backend)
        try:
            got = fetch(backend, leaves(self.concrete.run(backend, tensors)))
        except xb.Unsupported:
            raise
        except Exception as error:
            # A framework need only refuse: the classes are the library's.
            if raw or isinstance(error, self.expected):
                return Outcome("pass")
            return Outcome("fail", message=f"raises {type(error).__name__}, not {name}")
        if name == "LinAlgError" and not all(np.isfinite(widen(array)).all() for array in got):
            return Outcome("differs" if raw else "fail", message=f"gives NaN or inf, not {name}")
        return Outcome("fail", message=f"gives an answer, expected {name}")
