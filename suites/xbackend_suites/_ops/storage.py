"""Tensors to a file and back."""

import tempfile
from pathlib import Path
from typing import Any

import xbackend as xb

from .shared.common import round_trip


def _through_a_file(b: xb.Backend, x: Any) -> Any:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "nest.safetensors")
        b.save(path, {"tensors": [x], "step": 3})
        return b.load(path)["tensors"][0]


OPS = [
    round_trip("save", _through_a_file),
    round_trip("load", _through_a_file),
]
