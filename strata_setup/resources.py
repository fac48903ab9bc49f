"""The data that ships with the package."""

import os
from functools import cache
from typing import Any

import yaml

_PACKAGE = os.path.dirname(os.path.abspath(__file__))
DATA = os.path.join(_PACKAGE, "data")
# The wheel holds the tables inside the package; a source tree has them beside it.
TABLES = os.path.join(_PACKAGE, "tables")
if not os.path.isdir(TABLES):
    TABLES = os.path.join(os.path.dirname(_PACKAGE), "tables")


@cache
def load(folder: str, name: str) -> Any:
    """Read a YAML file of ours. Every scalar stays text, so that `7448` is a PCI id and not a number."""
    with open(os.path.join(folder, name), "rb") as file:
        return yaml.load(file, getattr(yaml, "CBaseLoader", yaml.BaseLoader))
