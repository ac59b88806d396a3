"""The errors that are the same on every backend."""


class BackendUnavailable(RuntimeError):
    """The framework or the device that a backend's name asks for is absent."""


class Unsupported(NotImplementedError):
    """The device, or the mode, can't do this."""


class LinAlgError(ValueError):
    """A matrix is singular, not positive definite or not finite."""


class DTypeError(TypeError, ValueError):
    """An unknown dtype, or one for which the op isn't defined: callers may expect either base class."""


class AxisError(ValueError, IndexError):
    """An axis out of range. The array API standard asks for an IndexError, and NumPy's is both."""
