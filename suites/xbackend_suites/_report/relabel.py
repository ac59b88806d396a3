"""Gives a file's faults the causes that are known today, so that older files gain from them too."""

from functools import cache

from .._cases.catalog import calls
from .._causes import FAULTS, diagnose
from .._model.call import Call
from .._model.call_text import call_text
from .._ops import OPS
from .._results import Run


@cache
def _catalog(op: str) -> dict[str, Call]:
    return {call.id: call for call in calls(op, profile="full", huge=True)} if op in OPS else {}


def relabel(run: Run) -> None:
    """In place. A line keeps its own cause where none is known, and its own labels if its call isn't."""
    header = run.header
    of_catalog = not (header["selection"] or {}).keys() & {"cases", "calls"}
    for line in run.cases.values():
        if line["status"] not in FAULTS:
            line["cause"] = line["severity"] = None
            continue
        if of_catalog and (call := _catalog(line["op"]).get(line["id"])):
            found = diagnose(
                call,
                line["status"],
                line["message"] or "",
                framework=header["framework"],
                version=header["version"],
                device=header["device"],
                seed=header["seed"] or 0,
            )
            line["call"] = line["call"] or call_text(call)
            if found.cause or not line["cause"]:
                line["cause"], line["severity"] = found
        # Nothing says that it is any less.
        line["severity"] = line["severity"] or "serious"
