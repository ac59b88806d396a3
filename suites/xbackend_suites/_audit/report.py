"""What an audit found and what it covered, as data."""

import json
import os
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator
from dataclasses import asdict, dataclass, field, fields, replace
from pathlib import Path
from typing import Any, Literal

from .._cases.saved import save_call
from .._model.call import Call
from .._model.errors import UsageError
from .._model.inputs import Input
from .._model.nests import map_nest
from .._model.views import Strides, recipe
from . import text

Kind = Literal["wrong", "not-finite", "batch"]

_FORMAT = 1
# Beside the findings' own, calls are kept for `save` up to this many bytes.
_KEPT_BYTES = 2**27


@dataclass
class Finding:
    """docs/audit.md describes the fields. `module` is the first of `modules`."""

    kind: Kind
    op: str
    module: str | None
    location: str
    call: str
    message: str
    backend: str
    in_gradient: bool = False
    judged_by: Literal["reference", "float64"] | None = None
    error: float | None = None
    bound: float | None = None
    cause: str | None = None
    modules: list[str | None] = field(default_factory=list)
    count: int = 1
    repro: str | None = None

    def identities(self) -> set[Hashable]:
        """What a baseline knows it by. Lines move, so its location is no part of that."""
        return {(self.kind, self.op, self.in_gradient, module) for module in self.modules or [self.module]}


@dataclass
class Coverage:
    """Calls by op. The gradient of a repeated call counts apart, as "gradient of OP"."""

    by_reference: Counter[str] = field(default_factory=Counter)
    by_float64: Counter[str] = field(default_factory=Counter)
    # Those among the two above of which only a sample of the elements was judged.
    in_part: Counter[str] = field(default_factory=Counter)
    # Not judged, since an earlier call at the same place was.
    repeats: Counter[str] = field(default_factory=Counter)
    # Not judged, by reason.
    unjudged: dict[str, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))
    # Tried in smaller batches; None if that wasn't asked for.
    for_batch: Counter[str] | None = None

    @property
    def judged(self) -> int:
        return self.by_reference.total() + self.by_float64.total()

    def __str__(self) -> str:
        return "\n".join(text.coverage_lines(self))


@dataclass
class Report:
    """`findings` are in the order of execution. `print(report)` gives them for a person."""

    findings: list[Finding] = field(default_factory=list)
    coverage: Coverage = field(default_factory=Coverage)
    backends: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self._calls: dict[Hashable, tuple[Call, Finding | None]] = {}
        self._bytes = 0

    def __str__(self) -> str:
        return "\n".join(text.report_lines(self))

    def save(self, folder: str | os.PathLike[str]) -> list[Path]:
        """Writes each finding's call, and one of each other kind, for `run --calls`. They hold your data."""
        return self._save(Path(folder), os.fspath(folder))

    def _save(self, folder: Path, as_written: str, findings_only: bool = False) -> list[Path]:
        paths = []
        for number, (call, finding) in enumerate(self._calls.values(), 1):
            if finding is None and findings_only:
                continue
            name = f"{finding.kind if finding else 'audit'}-{number}"
            call = replace(_with_views_that_can_be_made(call), name=name)
            paths.append(save_call(call, folder))
            if finding is not None and finding.kind == "wrong":
                finding.repro = text.repro_command(finding, as_written, call.id)
        return paths

    def as_json(self) -> str:
        # JSON has no inf.
        findings = [asdict(one) | {"error": one.error and min(one.error, 1e300)} for one in self.findings]
        content = {"findings": findings, "coverage": vars(self.coverage), "backends": self.backends}
        return json.dumps({"type": "audit", "format": _FORMAT} | content, indent=1, ensure_ascii=False) + "\n"

    def _wants(self, key: Hashable) -> bool:
        return key not in self._calls and self._bytes < _KEPT_BYTES

    def _keep(self, key: Hashable, call: Call, finding: Finding | None = None) -> None:
        self._calls[key] = call, finding
        self._bytes += sum(source.values.nbytes for source in call.inputs)


def read_report(path: Path) -> Report:
    try:
        content: dict[str, Any] = json.loads(path.read_bytes())
        if content["type"] != "audit" or content["format"] != _FORMAT:
            raise ValueError(f"it is of the type {content['type']!r}, in format {content['format']}")
        known = {name: content["coverage"][name] for name in vars(Coverage())}
        unjudged = {reason: Counter(ops) for reason, ops in known.pop("unjudged").items()}
        counts: dict[str, Any] = {name: None if ops is None else Counter(ops) for name, ops in known.items()}
        # People note beside a finding why they accept it.
        names = [each.name for each in fields(Finding)]
        findings = [
            Finding(**{name: one[name] for name in names if name in one}) for one in content["findings"]
        ]
        for finding in findings:
            finding.identities()
        return Report(findings, Coverage(unjudged=unjudged, **counts), content["backends"])
    except OSError as error:
        raise UsageError(f"can't read {path}: {error.strerror}") from None
    except (ValueError, TypeError, LookupError, AttributeError, RecursionError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise UsageError(f"{path} is not a report from `xbackend audit --json`: {cause}") from None


def new_findings(report: Report, baseline: Report) -> Iterator[Finding]:
    known = {key for finding in baseline.findings for key in finding.identities()}
    return (finding for finding in report.findings if not finding.identities() <= known)


def _with_views_that_can_be_made(call: Call) -> Call:
    """A view that overlaps itself, or is a sliver of its base, is saved as a plain tensor."""

    def plain_if_need_be(leaf: Any) -> Any:
        if not (isinstance(leaf, Input) and isinstance(leaf.view, Strides)):
            return leaf
        span = max(
            abs(stride) * length for stride, length in zip(leaf.view.strides, leaf.values.shape, strict=True)
        )
        try:
            if span <= 16 * leaf.values.size + 2**20:
                recipe(leaf.values, leaf.view)
                return leaf
        except ValueError:
            pass
        return replace(leaf, view=None)

    args, kwargs = map_nest(plain_if_need_be, call.arguments)
    return replace(call, args=args, kwargs=kwargs)
