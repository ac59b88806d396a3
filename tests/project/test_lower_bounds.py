import configparser
import tomllib
from pathlib import Path

from packaging.requirements import Requirement

ROOT = Path(__file__).parents[2]


def releases(requirements, operator):
    parsed = map(Requirement, requirements)
    return {
        each.name: spec.version for each in parsed for spec in each.specifier if spec.operator == operator
    }


def test_the_lowest_environment_pins_each_lower_bound():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    tox = configparser.ConfigParser(interpolation=None)
    tox.read(ROOT / "tox.ini", encoding="utf-8")
    lowest = tox["testenv:lowest"]
    extras = [
        line for name in lowest["extras"].split(", ") for line in project["optional-dependencies"][name]
    ]
    assert releases(lowest["deps"].split(), "==") == releases(project["dependencies"] + extras, ">=")
