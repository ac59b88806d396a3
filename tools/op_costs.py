"""Profile each row of `xbackend bench ops` that is over a limit, and write those into docs/op-costs.md.

Run it on the machine that made the files. The sections of other backends stay as they are.

    python tools/op_costs.py results/bench-ops_*.json
"""

import json
import re
import sys
from collections import defaultdict
from pathlib import Path
from typing import Any

from kernel_profile import profile_of

import xbackend as xb
from xbackend_suites._bench import ops

PAGE = Path(__file__).parents[1] / "docs/op-costs.md"
INTRODUCTION = f"""# The ops that cost more

An op should take at most {ops.MOST_TIME} times the time of the framework's own call, and
{ops.MOST_MEMORY} times its memory. These are the rows of [`bench ops`](benchmarks.md#each-op) that take more,
each with a profile of the adapter's call. `tools/op_costs.py` generates this page.
`b.explain(op, dtype)` names the repairs behind a row.

- **Time** and **memory** are the framework's own, and then the adapter's. A figure over its limit is bold.
- **Kernels** counts those of each side. On a CPU, torch's and Paddle's count if they take 10 µs or more.
- **Profile** gives the largest shares of the adapter's time. Outside the kernels are Python, NumPy,
  copies that the framework doesn't report and, on a GPU, launches and waits.
- MLX has no profiler for its CPU. There the profile counts the graph's most frequent primitives, which
  leaves out what a check has already computed.

"""
HEAD = "| op | time, ms | memory, MB | kernels | profile |\n|---|--:|--:|--:|---|\n"


def table_row(backend: str, dtype: str, title: str, own: dict[str, Any], ours: dict[str, Any]) -> str:
    b, (op, *gradient) = xb.get_backend(backend), title.split(", ")
    bare, adapted = (
        profile_of(b, ops.prepare(b, op, dtype, gradient=bool(gradient), quick=False, native=native).call)
        for native in (True, False)
    )
    slow, heavy = ("**" * is_over(own, ours) for is_over in (ops.is_slow, ops.is_heavy))
    times = ours["seconds"] / own["seconds"]
    cells = [
        ", ".join([f"`{op}`", *gradient]),
        f"{own['seconds'] * 1e3:.3g} → {ours['seconds'] * 1e3:.3g} = {slow}{times:.1f}×{slow}",
        f"{(own['bytes'] or 0) / 1e6:.0f} → {heavy}{(ours['bytes'] or 0) / 1e6:.0f}{heavy}",
        f"{bare.counts.total()} → {adapted.counts.total()}",
        adapted.in_words(),
    ]
    return f"| {' | '.join(cells)} |\n"


def sections_of(table: dict[str, Any]) -> dict[str, str]:
    over = defaultdict(list)
    for row in table["rows"]:
        (group, title), (own, ours) = row["label"].split(": "), row["cells"]
        rows = over[group]
        if own["seconds"] and ours["seconds"] and (ops.is_slow(own, ours) or ops.is_heavy(own, ours)):
            rows.append((own["seconds"] / ours["seconds"], table_row(*group.split(", "), title, own, ours)))
    places = {
        b["name"]: f"{b['framework']} {b['version']} on {b['hardware'] or table['chip']}"
        for b in table["backends"]
    }
    return {
        group: f"{places[group.split(', ')[0]]}.\n\n{HEAD}{''.join(line for _, line in sorted(rows))}\n"
        for group, rows in over.items()
    }


def main(paths: list[str]) -> None:
    text = PAGE.read_text(encoding="utf-8") + "\n" if PAGE.exists() else ""
    sections = dict(re.findall(r"^## (.*?)\n\n(.*?)(?=^## |\Z)", text, re.DOTALL | re.MULTILINE))
    for path in paths:
        sections |= sections_of(json.loads(Path(path).read_bytes()))
    body = "".join(f"## {group}\n\n{sections[group]}" for group in sorted(sections))
    PAGE.write_text((INTRODUCTION + body).rstrip() + "\n", encoding="utf-8")


if __name__ == "__main__":
    main(sys.argv[1:])
