"""Write docs/ops.md, and the table of left-out generators in docs/judging.md: python tools/op_reference.py"""

import inspect
import re
from itertools import groupby
from pathlib import Path

import xbackend as xb
from xbackend._core import dtypes
from xbackend._core.op import DECLARED
from xbackend_suites._ops import OPS

_DOCS = Path(__file__).parents[1] / "docs"
_KINDS = {
    "bool": dtypes.BOOL,
    "integers": dtypes.INTEGERS,
    "floats": dtypes.FLOATS,
    "complex": dtypes.COMPLEXES,
}

_HEAD = """\
# Op reference

Every op is a method of `Backend`. [The library](library.md) has what holds for all of them: promotion,
precision and errors. `tools/op_reference.py` generates this page from the declarations.

The dtypes are those of the promoted operands, or of the result where there are none. *Floats* are the four
real floating dtypes, and *integers* the eight signed and unsigned ones. An arrow shows what is converted.
"""


def _signature(name: str) -> str:
    _, *parameters = inspect.signature(getattr(xb.Backend, name)).parameters.values()
    bare = [parameter.replace(annotation=parameter.empty) for parameter in parameters]
    return f"{name}{inspect.Signature(bare)}"


def _kinds(names: tuple[str, ...]) -> str:
    return ", ".join(kind for kind, members in _KINDS.items() if set(members) <= set(names))


def _dtypes(name: str) -> str:
    op = DECLARED[name]
    taken, converted, target = op.domain
    if op.kind == "utility":
        return ""
    if taken == dtypes.DTYPES:
        return "all"
    return _kinds(taken) + (f"; {_kinds(converted)} → {target}" if converted and op.operands else "")


def _contract(name: str) -> str:
    text = " ".join((inspect.getdoc(getattr(xb.Backend, name)) or "").split())
    return text.replace("|", "\\|").replace("<", "&lt;")


def reference() -> str:
    lines = [_HEAD]
    for family, names in groupby(sorted(xb.OPS, key=lambda name: (xb.OPS[name], name)), xb.OPS.get):
        lines += [f"## {family}\n", "| op | dtypes | contract |", "|---|---|---|"]
        lines += [f"| `{_signature(name)}` | {_dtypes(name)} | {_contract(name)} |" for name in names]
        lines.append("")
    return "\n".join(lines)


def _left_out() -> str:
    ops: dict[tuple[str, str], list[str]] = {}
    for op in OPS.values():
        for generator, reason in op.without.items():
            ops.setdefault((generator, reason), []).append(op.name)
    rows = [
        f"| {kind} | {', '.join(f'`{op}`' for op in names)} | {why} |"
        for (kind, why), names in sorted(ops.items())
    ]
    return "\n".join(["| generator | ops | why |", "|---|---|---|", *rows])


def pages() -> dict[Path, str]:
    judging = (_DOCS / "judging.md").read_text(encoding="utf-8")
    marked = r"(?s)(?<=<!-- tools/op_reference.py -->\n).*?(?=<!-- end -->)"
    return {_DOCS / "ops.md": reference(), _DOCS / "judging.md": re.sub(marked, _left_out() + "\n", judging)}


if __name__ == "__main__":
    for page, text in pages().items():
        page.write_text(text, encoding="utf-8")
