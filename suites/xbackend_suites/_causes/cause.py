"""A root cause: what is said of it, and how its faults are recognised."""

import re
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass

from .traits import Fault, Trait

ANY_DEVICE = None


@dataclass(frozen=True)
class Kind:
    """A kind of fault. Each field that is given narrows it."""

    # Names, with spaces between.
    ops: str = ""
    # It has all of these traits.
    on: tuple[Trait, ...] = ()
    _: KW_ONLY
    # And none of these.
    unless: tuple[Trait, ...] = ()
    # The call, or one of its operands, has one of these.
    dtypes: tuple[str, ...] = ()
    # A regular expression that its message holds.
    says: str = ""
    when: Callable[[Fault], bool] | None = None

    def includes(self, fault: Fault) -> bool:
        return (
            (not self.ops or fault.call.op in self.ops.split())
            and (not self.dtypes or not fault.dtypes.isdisjoint(self.dtypes))
            and re.search(self.says, fault.message) is not None
            and fault.traits.issuperset(self.on)
            and fault.traits.isdisjoint(self.unless)
            and (self.when is None or self.when(fault))
        )


class Cause:
    """`name` is in result files and links, so it never changes.

    repair: what the adapter does about it.
    kinds: a fault of any of them has this cause.
    devices: where it was seen. `ANY_DEVICE` is for code that all devices share, such as a gradient's formula.
    before: the first release that is known not to have it.
    documented: where the framework's docs state the result, or call it undefined.
    documented_on: the traits of the faults that those docs cover, where not all.
    upstream: the address of a report.
    """

    def __init__(
        self,
        name: str,
        title: str,
        repair: str,
        *kinds: Kind,
        devices: tuple[str, ...] | None = ("cpu",),
        before: str | None = None,
        documented: str | None = None,
        documented_on: tuple[Trait, ...] = (),
        upstream: str | None = None,
    ) -> None:
        self.name, self.title, self.repair, self.kinds, self.devices = name, title, repair, kinds, devices
        self.before = before
        self.documented, self.documented_on, self.upstream = documented, documented_on, upstream

    def explains(self, fault: Fault, device: str, version: str) -> bool:
        if self.devices is not None and device.partition(":")[0] not in self.devices:
            return False
        if self.before is not None and not _numbers(version) < _numbers(self.before):
            return False
        return any(kind.includes(fault) for kind in self.kinds)


def _numbers(version: str) -> list[int]:
    return [int(part) for part in re.findall(r"\d+", version)[:3]]
