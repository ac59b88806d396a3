"""Getting tensors out of a framework: to NumPy, and to a file and back."""

import tempfile
from pathlib import Path
from typing import Any

from .._model.op import Function, Op, sample


def op(name: str, call: Function) -> Op:
    """Each call must give its tensor back unchanged."""
    samples = {"plain": sample("bmn"), "0-d": sample("")}
    without = ("long-axes", "long-sums", "ranks", "state")
    return Op(name, lambda x: x, samples, call=call, scale="exact", differentiable=False, without=without)


def _synchronized(b: Any, x: Any) -> Any:
    b.synchronize({"nest": [x, None, 1]})
    return x


def _through_a_file(b: Any, x: Any) -> Any:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "nest.safetensors")
        b.save(path, {"tensors": [x], "step": 3})
        return b.load(path)["tensors"][0]


OPS = [
    # Every case reads its results with to_numpy; these do nothing else.
    op("to_numpy", lambda b, x: x),
    op("synchronize", _synchronized),
    op("save", _through_a_file),
    op("load", _through_a_file),
]
