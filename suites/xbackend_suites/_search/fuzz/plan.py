"""Which call each draw is. It follows from the plan and the draw's number alone."""

from dataclasses import dataclass
from functools import cache

from ..._cases.user_ops import require_working_reference
from ..._model.call import PROGRAM, Call
from ..._model.dtypes import ALL, INEXACT
from ..._model.errors import UsageError
from ..._model.names import is_object_name, require_known
from ..._model.op import Op
from ..._model.user_op import custom_op
from ..._ops import OPS
from .calls import Unfit, draw_call, dtypes_of
from .dice import Dice
from .forms import FORMS
from .programs import draw_program, step_forms

# Every eighth draw is a program.
_PROGRAM_EVERY = 8


@dataclass(frozen=True)
class Plan:
    """`ops` are names, "program", or a user's module:attribute. `mode` is whether invariance is promised."""

    seed: int = 0
    ops: tuple[str, ...] = ()
    dtypes: tuple[str, ...] = ()
    mode: bool = False

    def require_valid(self) -> None:
        require_known("op", [name for name in self.ops if not is_object_name(name)], [*OPS, PROGRAM])
        require_known("dtype", self.dtypes, ALL)
        for name in filter(is_object_name, self.ops):
            require_working_reference(custom_op(name))
        if not _weights(self) and not (PROGRAM in self.ops and set(self.dtypes or ALL) & set(INEXACT)):
            raise UsageError(f"{', '.join(self.ops)} can't be drawn in {', '.join(self.dtypes)}")

    def draw(self, number: int) -> Call:
        name, dtypes, weights = f"fuzz-{self.seed}-{number}", self.dtypes or ALL, _weights(self)
        dice = Dice(name)
        if not weights or number % _PROGRAM_EVERY == _PROGRAM_EVERY - 1:
            wanted = dice.choice(self.ops or [PROGRAM])
            if not weights or wanted == PROGRAM or wanted in step_forms():
                try:
                    having = wanted if wanted in weights else None
                    return draw_program(dice, name, dtypes, self.mode, having)
                except Unfit:
                    if not weights:
                        raise UsageError(f"no program could be drawn in {', '.join(dtypes)}") from None
        op = dice.weighted(weights)
        return draw_call(dice, _declaration(op), name, dtypes, None if op in OPS else op, self.mode)


def _declaration(name: str) -> Op:
    return custom_op(name) if is_object_name(name) else OPS[name]


@cache
def _weights(plan: Plan) -> dict[str, float]:
    ops = {name: _declaration(name) for name in plan.ops or OPS if name != PROGRAM}
    return {name: _weight(op) for name, op in ops.items() if dtypes_of(op) & set(plan.dtypes or ALL)}


def _weight(op: Op) -> float:
    """More for ops that have more to vary."""
    if op.plain or op.statistical:
        return 0.1
    if not op.differentiable:
        return 0.6
    return 1 if op.elementwise else 2 if op.name in FORMS or op.independent else 1.5
