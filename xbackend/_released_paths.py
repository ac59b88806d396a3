"""Where public names lived in earlier releases. A pickle names the module, so those paths must import."""

import sys

from ._algorithms import optimizers
from ._core import errors, nests
from ._intercept import blocks

sys.modules.update(
    {
        "xbackend._errors": errors,
        "xbackend._native_mode": blocks,
        "xbackend._nest": nests,
        "xbackend._optimizers": optimizers,
    }
)
