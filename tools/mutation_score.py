"""Measure the catalog's power: the share of faulty kernels that the full profile catches.

    python tools/mutation_score.py [--op NAME]... [--mutants FILE] [--missed]

A mutant is torch's op through the adapter, with one fault that shows under one or two conditions. It counts
if it changes a bit of some result, in the catalog or in the fuzzer's draws. --mutants keeps those in a file.
Once that exists, only public names are used, so an older checkout on PYTHONPATH can be scored by it.
"""

import argparse
import inspect
import itertools
import json
import multiprocessing
import resource
import sys
import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from pathlib import Path
from typing import Any

import torch

import xbackend as xb
import xbackend_suites

# A fault, and the conditions under which it shows.
Mutant = tuple[str, ...]
Conditions = frozenset[str]

FACTOR = 1.2
DRAWS = 300
MOST_BYTES = 4 * 2**30


class _ScaleGradient(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: torch.Tensor) -> torch.Tensor:
        return x.clone()

    @staticmethod
    def backward(ctx: Any, gradient: torch.Tensor) -> torch.Tensor:
        return gradient * FACTOR


def _is_inexact(x: Any) -> bool:
    return torch.is_tensor(x) and (x.is_floating_point() or x.is_complex())


def _scaled(x: Any) -> Any:
    if not torch.is_tensor(x):
        return x
    return x * FACTOR if _is_inexact(x) else ~x if x.dtype is torch.bool else (x.long() * 2).to(x.dtype)


def _conditions(call: inspect.BoundArguments) -> Conditions:
    """What holds of a call: each is `kind: value`."""
    found = set()
    for name, value in call.arguments.items():
        default = call.signature.parameters[name].default
        if default is not inspect.Parameter.empty and (torch.is_tensor(value) or value != default):
            found.add(f"option: {name}")
    tensors = [x for x in xb.tree_leaves(list(call.arguments.values())) if torch.is_tensor(x)]
    operands = [x for x in tensors if x.dtype is not torch.bool] or tensors
    dtype = str(operands[0].dtype if operands else call.arguments.get("dtype")).removeprefix("torch.")
    kind = "complex" if "complex" in dtype else "integer" if "int" in dtype else dtype
    found |= {f"dtype: {kind}"} - {"dtype: None"}
    for x in tensors:
        strides = [stride for stride, length in zip(x.stride(), x.shape, strict=True) if length > 1]
        if not x.is_contiguous():
            ordered = strides == sorted(strides, reverse=True)
            found.add(f"view: {'broadcast' if 0 in strides else 'with gaps' if ordered else 'transposed'}")
    if operands and operands[0].ndim and operands[0].numel():
        width, size = operands[0].shape[-1], operands[0].numel()
        holds = {
            "width over 8": width > 8,
            "width a multiple of 64": width % 64 == 0,
            "width a multiple of 128": width % 128 == 0,
            "a single row": size == width,
            "over 1,000 elements": size > 1000,
        }
        found |= {f"size: {name}" for name, is_so in holds.items() if is_so}
    return frozenset(found)


def _mutants(conditions: Conditions) -> Iterator[Mutant]:
    """Those that show in such a call."""
    options = [name for name in conditions if name.startswith("option")]
    for fault in ("scales its result", "scales its gradient", *[f"ignores its {name}" for name in options]):
        others = sorted(name for name in conditions if not fault.endswith(name))
        yield from ((fault, name) for name in others)
        for first, second in itertools.combinations(others, 2):
            if first in options or first.partition(":")[0] != second.partition(":")[0]:
                yield fault, first, second


class _Kernel:
    """An op that records the conditions of its calls, and has the fault of `mutant`."""

    def __init__(self, op: str) -> None:
        good = xb.get_backend("torch-cpu")
        self.right, self.signature = (
            getattr(good, op),
            inspect.signature(partial(getattr(xb.Backend, op), good)),
        )
        self.backend = good.with_ops(**{op: self})
        self.mutant: Mutant | None = None
        self.seen: set[Conditions] = set()

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        call = self.signature.bind(*args, **kwargs)
        self.seen.add(conditions := _conditions(call))
        if self.mutant is None or not _shows(self.mutant, conditions):
            return self.right(*args, **kwargs)
        fault = self.mutant[0]
        if fault.startswith("ignores"):
            name = fault.rpartition(" ")[2]
            call.arguments[name] = self.signature.parameters[name].default
            return self.right(*call.args, **call.kwargs)
        out = self.right(*args, **kwargs)
        if fault == "scales its result":
            return xb.tree_map(_scaled, out)
        return xb.tree_map(lambda x: _ScaleGradient.apply(x) if _is_inexact(x) else x, out)


def _shows(mutant: Mutant, conditions: Conditions) -> bool:
    fault, *needed = mutant
    return conditions >= {*needed, *([fault.removeprefix("ignores its ")] if "ignores" in fault else [])}


def _told_apart(
    kernel: _Kernel, calls: Iterable[Any], outcome: Callable[[Any], Any], found: set[Mutant]
) -> None:
    """Adds to `found` the mutants that give some call another `outcome` than the right kernel does."""
    for call in calls:
        kernel.mutant, kernel.seen = None, set()
        right, seen = outcome(call), list(kernel.seen)
        # Mutants that have the same fault in the same calls of the op are one kernel here.
        alike: dict[Any, list[Mutant]] = {}
        for mutant in {mutant for conditions in seen for mutant in _mutants(conditions)} - found:
            if mutant[0] != "scales its gradient" or call.check == "gradient" or len(seen) > 1:
                alike.setdefault((mutant[0], *[_shows(mutant, one) for one in seen]), []).append(mutant)
        for group in alike.values():
            kernel.mutant = group[0]
            if outcome(call) != right:
                found.update(group)


@cache
def _catalog(op: str) -> list[Any]:
    """A compiler would trace the mutant, and other frameworks add nothing."""
    cases = xbackend_suites.cases(op=op, profile="full")
    return [case for case in cases if case.state != "compiled" and not case.requires]


def caught(op: str) -> set[Mutant]:
    kernel, found = _Kernel(op), set[Mutant]()

    def passes(case: Any) -> bool:
        try:
            xbackend_suites.check(kernel.backend, case)
        except Exception:
            return False
        return True

    _told_apart(kernel, _catalog(op), passes, found)
    return found


def changing_something(op: str, known: set[Mutant]) -> set[Mutant]:
    from xbackend_suites._checks.judge import evaluate
    from xbackend_suites._search.fuzz.plan import Plan

    kernel, found = _Kernel(op), set(known)
    drawn = (call for call in map(Plan(ops=(op,)).draw, range(DRAWS)) if call.op == op)

    def bits(call: Any) -> Any:
        outcome = evaluate(kernel.backend, call)
        return outcome.status, outcome.output and outcome.output["bits"]

    # What `empty` holds differs from call to call.
    if not op.startswith("empty"):
        _told_apart(kernel, itertools.chain(_catalog(op), drawn), bits, found)
    return found


def score(job: tuple[str, list[list[str]] | None]) -> tuple[str, set[Mutant], set[Mutant]]:
    """An op, its mutants that count, and those of them that are caught."""
    op, listed = job
    print(op, file=sys.stderr, flush=True)
    torch.set_num_threads(1)
    warnings.simplefilter("ignore")
    # An `arange` that ignores its step may ask for all the memory there is.
    resource.setrlimit(resource.RLIMIT_DATA, (MOST_BYTES, MOST_BYTES))
    found = caught(op)
    counting = changing_something(op, found) if listed is None else set(map(tuple, listed))
    return op, counting, found & counting


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--op", action="append", choices=sorted(xb.OPS), metavar="NAME")
    parser.add_argument("--mutants", type=Path, help="read the mutants that count from here, or write them")
    parser.add_argument("--missed", action="store_true", help="list the mutants that are not caught")
    options = parser.parse_args()
    stored = json.loads(options.mutants.read_text()) if options.mutants and options.mutants.exists() else None
    jobs = [(op, stored and stored.get(op, [])) for op in options.op or xb.OPS]
    with ProcessPoolExecutor(torch.get_num_threads(), multiprocessing.get_context("spawn")) as pool:
        results = sorted(pool.map(score, jobs))
    if options.mutants and stored is None:
        options.mutants.write_text(json.dumps({op: sorted(counting) for op, counting, _ in results}))

    total, found = Counter[str](), Counter[str]()
    for op, counting, hits in results:
        for mutant in sorted(counting):
            for group in (mutant[0].partition(":")[0], "any"):
                total[group] += 1
                found[group] += mutant in hits
            if options.missed and mutant not in hits:
                print(f"missed: {op} {mutant[0]} where {' and '.join(mutant[1:])}")
    for group, count in sorted(total.items(), reverse=True):
        print(f"{group}: {found[group]:,} of {count:,} caught, {found[group] / count:.1%}")


if __name__ == "__main__":
    main()
