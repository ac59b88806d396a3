"""An audit's report, for a person."""

from __future__ import annotations

import shlex
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from .._causes import CAUSES
from .._results import with_count

if TYPE_CHECKING:
    from .report import Coverage, Finding, Report

_FINDINGS_SHOWN = 10
_OPS_SHOWN = 6
_ORACLES = {"reference": "the suite's reference", "float64": "the same op on the CPU in float64"}


def repro_command(finding: Finding, folder: str, call_id: str) -> str:
    return shlex.join(["xbackend", "repro", "-b", finding.backend, "--calls", folder, call_id])


def report_lines(report: Report, shown: Sequence[Finding] | None = None) -> Iterator[str]:
    """`shown` are the findings that a baseline doesn't know."""
    findings = report.findings if shown is None else shown
    if not report.coverage.judged and not findings:
        yield "Audit: no call was judged, so this says nothing of the program."
    else:
        new = "" if shown is None else "new "
        count = with_count(len(findings), f"{new}finding") if findings else f"no {new}finding"
        judged = with_count(report.coverage.judged, "judged call")
        yield f"Audit on {', '.join(report.backends)}: {count} in {judged}."
    if known := len(report.findings) - len(findings):
        yield f"The baseline accepts {with_count(known, 'finding')}."
    for number, finding in enumerate(findings[:_FINDINGS_SHOWN], 1):
        yield f"\n{number}. {finding.kind}: {'the gradient of ' * finding.in_gradient}{finding.call}"
        yield from (f"   {label:9} {detail}" for label, detail in _details(finding))
    if len(findings) > _FINDINGS_SHOWN:
        yield f"\nand {len(findings) - _FINDINGS_SHOWN} more"
    yield ""
    yield from coverage_lines(report.coverage)


def _details(finding: Finding) -> Iterator[tuple[str, str]]:
    others = len(finding.modules) - 1
    module = f"module {finding.module}, at " if finding.module else ""
    elsewhere = f", and in {with_count(others, 'more module')}" if others > 0 else ""
    yield "where", f"{module}{finding.location}{elsewhere}"
    yield "what", finding.message
    if finding.kind == "batch":
        yield "way round", "run it inside `with xbackend.set_batch_invariant_mode(True):`"
    if finding.kind != "wrong":
        return
    against = _ORACLES[finding.judged_by or "reference"]
    size = f"error {finding.error:g}, bound {finding.bound:g}, " if finding.error else ""
    yield "judged", f"{size}against {against}"
    if cause := CAUSES.get(finding.cause or ""):
        yield "cause", f"{cause.title} ({cause.name})"
        yield "way round", f"xbackend's `b.{finding.op}` {cause.repair[0].lower()}{cause.repair[1:]}"
    if finding.judged_by == "reference":
        yield "repro", finding.repro or "save the calls, with --save DIR or report.save(DIR), for a command"


def coverage_lines(coverage: Coverage) -> Iterator[str]:
    yield f"{coverage.by_reference.total():7,} judged by the suite's references"
    if coverage.by_float64:
        ops = coverage.by_float64
        yield f"{ops.total():7,} judged against the CPU in float64: {_ops(ops)}"
    if coverage.in_part:
        yield f"{'':7} ({coverage.in_part.total():,} of those on a sample of their elements)"
    if coverage.repeats:
        yield f"{coverage.repeats.total():7,} repeats of judged calls, looked at only for NaN and inf"
    for reason, ops in sorted(coverage.unjudged.items(), key=lambda item: -item[1].total()):
        yield f"{ops.total():7,} NOT JUDGED, since {reason}: {_ops(ops)}"
    if coverage.for_batch is not None:
        advice = "" if coverage.for_batch else "; that takes a batch of two or more"
        yield f"{coverage.for_batch.total():7,} tried in smaller batches{advice}"


def _ops(counts: Counter[str]) -> str:
    more = f", and {len(counts) - _OPS_SHOWN} more" if len(counts) > _OPS_SHOWN else ""
    return ", ".join(op for op, _ in counts.most_common(_OPS_SHOWN)) + more
