"""`xbackend bench linalg`: factorizations, batched and large, with a column for each backend."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

import xbackend as xb

from .._model.errors import UsageError
from .factorizations import Shape, make_problem
from .harness import Bench, Column, Job, Row
from .in_worker import Measurement


class Workload(NamedTuple):
    op: str
    shape: Shape

    @property
    def label(self) -> str:
        *batch, rows, columns = self.shape
        count = f"{batch[0]} ×" if batch else "one"
        return f"{'thin svd' if self.op == 'svd' else self.op}, {count} {rows}×{columns}"

    def quick_size(self) -> "Workload":
        """A sixteenth of the batch, or of a single matrix's sides."""
        if len(self.shape) == 2:
            return Workload(self.op, tuple(side // 16 for side in self.shape))
        return Workload(self.op, (max(2, self.shape[0] // 16), *self.shape[1:]))


WORKLOADS = (
    Workload("qr", (1024, 128, 128)),
    Workload("svd", (256, 128, 64)),
    Workload("svd", (4096, 32, 32)),
    Workload("svd", (4096, 4096)),
    Workload("eigh", (4096, 16, 16)),
    Workload("eigh", (2048, 2048)),
    Workload("eigvalsh", (4096, 4096)),
    Workload("svdvals", (4096, 4096)),
)
TRANSFER_WORKLOADS = (
    Workload("qr", (16, 16, 16)),
    Workload("eigh", (16, 16, 16)),
    Workload("svd", (256, 32, 32)),
    Workload("eigh", (4096, 16, 16)),
    Workload("qr", (1024, 128, 128)),
    Workload("qr", (16384, 32, 32)),
    Workload("qr", (4096, 4096)),
)
QUICK_TIME_LIMIT = 3.0

_NOTE = "float32. Every result was checked before it was timed."
_TRANSFER_NOTE = (
    " In a copied cell, the same op runs on the same device, but its input and its outputs are each copied "
    "to the host and back. The ratio is copied over in place."
)


def prepare(b: xb.Backend, workload: Workload, *, copied: bool = False) -> Measurement:
    a, check = make_problem(workload.op, workload.shape)
    x = b.asarray(a, dtype="float32")
    b.synchronize(x)
    options = {"full_matrices": False} if workload.op == "svd" else {}
    op = partial(getattr(b, workload.op), **options)

    def through_host(tensor: Any) -> Any:
        # np.array makes it a real copy where the device shares the host's memory.
        return b.asarray(np.array(b.to_numpy(tensor)))

    return Measurement(
        call=(lambda: xb.tree_map(through_host, op(through_host(x)))) if copied else partial(op, x),
        check=lambda result: check([b.to_numpy(output) for output in xb.tree_leaves(result)]),
        host=b.route(workload.op, "float32") == "host",
    )


def _select(workloads: tuple[Workload, ...], ops: list[str] | None) -> list[Workload]:
    known = sorted({workload.op for workload in workloads})
    for op in ops or ():
        if op not in known:
            raise UsageError(f"this table has no row for {op!r}: choose from {', '.join(known)}")
    return [workload for workload in workloads if not ops or workload.op in ops]


def measure(
    specs: list[str] | None,
    ops: list[str] | None,
    *,
    transfer_ab: bool,
    quick: bool,
    repeats: int,
    time_limit: float,
) -> dict[str, Any]:
    workloads = _select(TRANSFER_WORKLOADS if transfer_ab else WORKLOADS, ops)
    name, title, note = "linalg", "Linear algebra", _NOTE
    if transfer_ab:
        name, title, note = (
            "transfer",
            "Linear algebra, in place and through the host",
            _NOTE + _TRANSFER_NOTE,
        )
    if quick:
        workloads = [workload.quick_size() for workload in workloads]
        name, title, time_limit = f"{name}-quick", f"{title} (quick sizes)", min(time_limit, QUICK_TIME_LIMIT)
    with Bench(specs, repeats=repeats, time_limit=time_limit) as bench:
        variants = [(spec, copied) for spec in bench.specs for copied in (False, True)[: 1 + transfer_ab]]
        columns = [
            Column(f"{bench.name(spec)} copied", baseline=index - 1)
            if copied
            else Column(bench.name(spec) + (" in place" if transfer_ab else ""))
            for index, (spec, copied) in enumerate(variants)
        ]
        rows = [
            Row(
                load.label,
                [Job(spec, partial(prepare, workload=load, copied=copied)) for spec, copied in variants],
            )
            for load in workloads
        ]
        table = bench.measure(name, title, columns, rows, note)
    return table
