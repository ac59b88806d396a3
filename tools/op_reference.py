"""Print docs/ops.md, the op reference, from the docstrings: python tools/op_reference.py > docs/ops.md"""

import inspect
from itertools import groupby

import xbackend as xb

_HEAD = """\
# Op reference

Every op is a method of `Backend`. [The library](library.md) has what holds for all of them: promotion,
precision and errors. `tools/op_reference.py` generates this page from the docstrings.
"""


def _signature(name: str) -> str:
    _, *parameters = inspect.signature(getattr(xb.Backend, name)).parameters.values()
    bare = [parameter.replace(annotation=parameter.empty) for parameter in parameters]
    return f"{name}{inspect.Signature(bare)}"


def _contract(name: str) -> str:
    text = " ".join((inspect.getdoc(getattr(xb.Backend, name)) or "").split())
    return text.replace("|", "\\|").replace("<", "&lt;")


def reference() -> str:
    lines = [_HEAD]
    for family, names in groupby(sorted(xb.OPS, key=lambda name: (xb.OPS[name], name)), xb.OPS.get):
        lines += [f"## {family}\n", "| op | contract |", "|---|---|"]
        lines += [f"| `{_signature(name)}` | {_contract(name)} |" for name in names]
        lines.append("")
    return "\n".join(lines)


if __name__ == "__main__":
    print(reference(), end="")
