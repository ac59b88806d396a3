"""The error for a user's mistake."""


class UsageError(Exception):
    """A wrong call or an unusable input: the command line prints it, with no traceback, and exits 2."""
