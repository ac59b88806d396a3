"""What `fuzz` asks of its worker. Calls are drawn here, so that only a number and a status cross the pipe."""

from importlib.util import find_spec
from typing import NamedTuple

import xbackend as xb

from .._cases.validity import FRAMEWORKS
from .._checks.compare import Outcome
from .._checks.judge import Problem, evaluate, pose
from .._model.call import Call
from .._model.call_format import PackedCall, unpack
from .._model.concrete import ConcreteCall
from .._search.fuzz.conditioning import is_ill_conditioned
from .._search.fuzz.faults import Finding
from .._search.fuzz.plan import Plan
from . import in_worker

# Their values are unset, or come from derivatives that the promise leaves out.
_WITH_BITS_OF_THEIR_OWN = ("empty", "empty_like", "backward", "vjp", "jvp", "custom_vjp")

_peer: xb.Backend | None = None


class Answer(NamedTuple):
    op: str
    # None where the call has no sharp right answer.
    finding: Finding | None
    device_lost: bool = False


def open_session(spec: str, customs: list[str]) -> None:
    global _peer
    in_worker.open_session(spec, False, customs, False)
    backend = in_worker.backend_under_test()
    if backend.mode == "reproducible":
        others = [name for name in FRAMEWORKS if name != backend.framework and find_spec(name)]
        _peer = xb.get_backend(f"{[*others, backend.framework][0]}-cpu+reproducible")


def peer_name() -> str | None:
    """Of the backend whose bits this one must have."""
    return _peer.name if _peer else None


def judge_draw(plan: Plan, number: int) -> Answer:
    return _judge(plan.draw(number))


def judge_call(packed: PackedCall) -> Answer:
    return _judge(unpack(packed))


def _judge(call: Call) -> Answer:
    try:
        problem = pose(ConcreteCall.draw(call))
    except Exception:  # the reference has no answer here, or a step away
        return Answer(call.op, None)
    backend = in_worker.backend_under_test()
    outcome = evaluate(backend, call, posed=problem)
    if in_worker.device_lost():
        finding = Finding("crash", f"the device refused every later call. {outcome.message}".strip())
        return Answer(call.op, finding, device_lost=True)
    if outcome.status == "fail" and is_ill_conditioned(
        problem, lambda wider: evaluate(backend, call, posed=wider)
    ):
        return Answer(call.op, None)
    if outcome.status == "pass" and _peer and _has_other_bits(_peer, problem, outcome):
        return Answer(call.op, Finding("fail", f"it is within its bound, but has other bits on {_peer.name}"))
    return Answer(call.op, Finding(outcome.status, outcome.message))


def _has_other_bits(peer: xb.Backend, problem: Problem, outcome: Outcome) -> bool:
    """The promise covers values, and the vjp of one op."""
    call = problem.concrete.call
    if call.check == "gradient" and (call.derivative != "vjp" or call.steps or call.spec.observable):
        return False
    if call.op in _WITH_BITS_OF_THEIR_OWN:
        return False
    other = evaluate(peer, call, posed=problem)
    return bool(outcome.output and other.output and outcome.output["bits"] != other.output["bits"])
