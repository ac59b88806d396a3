"""The `xbackend` command. It belongs to the suite, whose packages are an extra."""

import sys
from importlib.util import find_spec

_SUITE_PACKAGES = ("scipy", "rich", "jinja2", "typer", "psutil", "threadpoolctl")


def main() -> None:
    missing = [name for name in _SUITE_PACKAGES if find_spec(name) is None]
    if missing:
        print(
            "error: the xbackend command needs the packages of the `suite` extra. Install them with:\n"
            f"  python -m pip install {' '.join(missing)}",
            file=sys.stderr,
        )
        raise SystemExit(2)

    from xbackend_suites._cli import main as command_line

    command_line()


if __name__ == "__main__":
    main()
