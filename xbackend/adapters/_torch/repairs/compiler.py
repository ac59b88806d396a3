"""What `torch.compile` rewrites into formulas that lose digits."""

from __future__ import annotations

import math
from typing import Any

import torch

from ...._core.dtypes import FLOATS
from ...._core.layer import Layer, Repair, Site
from ...._core.op import Tensor, kernel_table
from ...._core.replacements import composed
from ...._transforms.gradient_rule import gradient_rule


def _is_compiling(*_: Any) -> bool:
    return torch.compiler.is_compiling()


def _from_fmod(site: Site, x1: Tensor, x2: Tensor) -> Tensor:
    rest = torch.fmod(x1, x2)
    return torch.where((rest != 0) & ((rest < 0) != (x2 < 0)), rest + x2, rest)


_FORMULAS = kernel_table(
    {
        "expm1": lambda x: torch.where(x.abs() < 1, torch.tanh(x / 2) * (x.exp() + 1), x.exp() - 1),
        "atanh": lambda x: (torch.log1p(x) - torch.log1p(-x)) / 2,
        "acosh": lambda x: torch.where(
            x > 1e9, x.log() + math.log(2), torch.log1p(x - 1 + (x - 1).sqrt() * (x + 1).sqrt())
        ),
    }
)


def _by_a_stable_formula(site: Site, x: Tensor) -> Tensor:
    return _FORMULAS[site.op.name](x)


COMPILER = [
    Repair(
        "floor_divide",
        composed,
        FLOATS,
        when=_is_compiling,
        fault="compiled, it is the floor of the rounded quotient",
        case="floor_divide/correctness/float32/compiled",
    ),
    Repair(
        "remainder",
        _from_fmod,
        FLOATS,
        when=_is_compiling,
        fault="compiled, it subtracts a rounded multiple of the divisor",
        case="remainder/correctness/float32/compiled",
    ),
    Repair(
        _FORMULAS,
        _by_a_stable_formula,
        FLOATS,
        devices=("cpu",),
        when=_is_compiling,
        fault="compiled, they are textbook formulas such as exp(x) − 1",
        case="expm1/correctness/float32/compiled",
        varies_by_machine=True,
    ),
    Layer(_FORMULAS, gradient_rule, FLOATS, ("cpu",), when=_is_compiling),
]
