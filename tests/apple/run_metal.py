"""Run the suite's cases through torch-mps and mlx-gpu, on Metal kernels that are compiled for this CPU.

It exits 1 on a wrong answer through an adapter, and 2 where it can't run. It writes no result file, since
nothing here ran on a Mac. docs/apple.md has the method and its limits.
"""

import argparse
import re
import sys
import zlib
from collections import Counter, defaultdict
from fnmatch import fnmatchcase

from metal_rig import wheels

import xbackend_suites
from xbackend_suites._model.call_format import pack
from xbackend_suites._runner.worker import NoAnswer, Worker

BACKENDS = {"torch": "torch-mps", "mlx": "mlx-gpu"}
DTYPES = ("float32", "float16", "bfloat16", "complex64")
RIGHT = ("pass", "differs")
SECONDS_FOR_A_CASE = 120


def options(arguments):
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("frameworks", nargs="*", metavar="FRAMEWORK", help="torch or mlx; by default both")
    add(
        "--case",
        action="append",
        metavar="PATTERN",
        help="only the ids that match, such as 'sum/*/bfloat16/*'",
    )
    add("--part", action="store_true", help="only the cases that the repairs cite, and a sample of the rest")
    add("--raw", action="store_true", help="list the framework's own wrong answers, with no repair")
    add("--kernels", action="store_true", help="list the kernels that each op reached")
    add("--if-possible", action="store_true", help="exit 0 on a machine that can't run the kernels")
    chosen = parser.parse_args(arguments)
    if unknown := set(chosen.frameworks) - set(BACKENDS):
        parser.error(f"there are no kernels for {', '.join(unknown)}; choose torch or mlx")
    return chosen


def selected(chosen):
    cases = [one for one in xbackend_suites.cases(profile="full") if one.dtype in DTYPES and not one.requires]
    # A compiler writes kernels of its own.
    cases = [one for one in cases if one.state != "compiled" and (one.op != "compile" or one.raises)]
    if chosen.case:
        cases = [one for one in cases if any(fnmatchcase(one.id, pattern) for pattern in chosen.case)]
    return cases


def sample(cases, cited):
    """By a hash of the id, so that a new case doesn't change which others are taken."""
    return [
        one
        for one in cases
        if one.id in cited or (one.profile == "quick" and zlib.crc32(one.id.encode()) % 4 == 0)
    ]


def verdicts(worker, cases, raw):
    from metal_rig import session

    for one in cases:
        try:
            yield one, worker.call(session.judge, pack(one), raw, limit=SECONDS_FOR_A_CASE)
        except NoAnswer as lost:
            yield one, session.Verdict(lost.status, str(lost))


def run(framework, cases, chosen):
    """Prints what was found, and gives the exit status."""
    from metal_rig import session

    version = wheels.pinned(framework)
    wheels.fetch(framework, version)
    name = BACKENDS[framework] + "+raw" * chosen.raw
    print(
        f"{name} on the Metal kernels of {framework} {version}, run on this CPU and not on a Mac", flush=True
    )
    counts, reached = Counter(), defaultdict(set)
    with Worker(session.start, framework, version) as worker:
        if chosen.part:
            cases = sample(cases, worker.call(session.cited_cases))
        for one, verdict in verdicts(worker, cases, chosen.raw):
            counts["real"] += bool(verdict.kernels)
            reached[one.op].update(verdict.kernels)
            if verdict.status in ("too large", "unknown"):
                counts[verdict.status] += 1
            elif not is_right(verdict, chosen.raw):
                counts["wrong"] += 1
            if verdict.status != "too large" and not is_right(verdict, chosen.raw):
                print(f"  {verdict.status}: {one.id}: {verdict.message}", flush=True)
    if chosen.kernels:
        for op, kernels in sorted(reached.items()):
            print(f"  {op}: {' '.join(sorted(set(map(family, kernels)))) or 'none'}")
    print(
        f"  {counts['real']} of {len(cases)} cases went through a real kernel, "
        f"with {len(set().union(*reached.values()))} kernels in all; "
        f"{counts['too large']} were over the cap on a launch's size; {counts['wrong']} were wrong"
    )
    if counts["unknown"]:
        print(f"  {counts['unknown']} could not be judged: the rig's launch rules don't fit this release")
    return 1 if counts["wrong"] and not chosen.raw else 2 if counts["unknown"] else 0


def is_right(verdict, raw):
    refused = verdict.status == "unsupported" and (
        raw or re.search("has no (float64|complex128)", verdict.message)
    )
    return verdict.status in RIGHT or bool(refused)


def family(kernel):
    """A kernel's name, without its dtypes and tile sizes."""
    return re.sub(r"_?(_dense|b?float|half|complex|bool|u?int\d|_[nt]{2}_|_\d).*", "", kernel)


def main(arguments=None):
    chosen = options(arguments)
    if obstacle := wheels.obstacle():
        print(f"Metal's kernels can't run here: {obstacle}. Nothing was checked.", file=sys.stderr)
        return 0 if chosen.if_possible else 2
    if not (cases := selected(chosen)):
        print(f"No case in {', '.join(DTYPES)} matches {' or '.join(chosen.case)}.", file=sys.stderr)
        return 2
    try:
        statuses = [run(framework, cases, chosen) for framework in chosen.frameworks or BACKENDS]
    except wheels.CannotRun as error:
        print(f"Metal's kernels can't run here: {error}", file=sys.stderr)
        return 2
    return 1 if 1 in statuses else max(statuses)


if __name__ == "__main__":
    sys.exit(main())
