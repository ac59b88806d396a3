"""What a plug-in needs to repair its framework's faults: return `Repair`s from `Backend.repairs`."""

from ._core.layer import Repair, Site
from ._core.replacements import by_parts, composed, upcast
from ._transforms.gradient_rule import gradient_rule

__all__ = ["Repair", "Site", "by_parts", "composed", "gradient_rule", "upcast"]
