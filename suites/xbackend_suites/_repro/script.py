"""Puts recorded statements into a whole script."""

import re
import textwrap
from dataclasses import dataclass

from .._causes import CAUSES
from .._model.call import Call
from .._model.vocabulary import Status
from .._results import plain
from .._runner import machine
from .dialects import DIALECTS

DEATHS: tuple[Status, ...] = ("crash", "timeout")
_HANG_SECONDS = 10

_IN_A_CHILD = """
# The fault ends or hangs the process, at times with status 0, so the work is done in a child.
if child := os.fork():
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    sys.exit(0 if status == 42 else f"the child crashed or hung: status {status}")
"""


@dataclass(frozen=True)
class Finding:
    """What the framework alone does on the script's input."""

    framework: str
    version: str
    device: str
    status: Status
    message: str
    cause: str | None = None


def assemble(body: str, call: Call, finding: Finding) -> str:
    imports, dialect = [], DIALECTS[finding.framework]
    body = f"{dialect.choose_device.format(finding.device)}\n{body}".removeprefix("\n")
    for module, name in dialect.imports.items():
        body = re.sub(rf"(?<![\w.]){re.escape(module)}\b", name, body)
        if re.search(rf"(?<![\w.]){name}\.", body):
            imports.append(f"import {module}" + f" as {name}" * (name != module))
    if call.state == "other-thread":
        body = (
            f"def work():\n{_indent(body)}\n\nconcurrent.futures.ThreadPoolExecutor().submit(work).result()"
        )

    before_imports = ""
    if isinstance(call.state, int):
        before_imports = (
            f'\nos.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "{call.state}"\n'
        )
    if finding.status in DEATHS:
        before_imports += _IN_A_CHILD
        body = f"signal.alarm({_HANG_SECONDS})\n{_allowing_an_error(body)}\nsys.stdout.flush()\nos._exit(42)"
    elif call.raises:
        body = (
            f'{_allowing_an_error(body)}\nelse:\n    sys.exit("expected an error, and got the answer above")'
        )

    rest = "\n".join([before_imports, "import numpy as np", *sorted(imports), "", body])
    standard = ("base64", "concurrent.futures", "os", "signal", "sys", "zlib")
    standard_imports = [f"import {name}\n" for name in standard if re.search(rf"(?<![\w.]){name}\.", rest)]
    return (
        _heading(finding)
        + "".join(standard_imports)
        + rest.removeprefix("\n" * (not standard_imports))
        + "\n"
    )


def _heading(finding: Finding) -> str:
    cause = CAUSES.get(finding.cause or "")
    computer = f"{machine.os_release()}, {machine.processor()}"
    lines = [
        f"{cause.title}." if cause else "",
        f"{finding.framework} {finding.version} on {finding.device}, {computer}",
        f"Seen: {machine.scrub(finding.message)}" if finding.message else "",
        f"Its docs: {cause.documented}" if cause and cause.documented else "",
        "Exits 1 while the fault is there, and 0 without it.",
    ]
    return "".join(f"# {part}\n" for line in lines for part in textwrap.wrap(plain(line, 400), 100))


def _allowing_an_error(body: str) -> str:
    return f'try:\n{_indent(body)}\nexcept Exception as error:\n    print("raised", repr(error))'


def _indent(body: str) -> str:
    return textwrap.indent(body, "    ")
