"""Keeping a tuned or added table in the state folder."""

import re
from typing import Any

from strata_setup.catalog.table import Refusal, mend, parse
from strata_setup.errors import BadInput
from strata_setup.host.paths import HostPath
from strata_setup.options import ARCH
from strata_setup.planner.context import Survey
from strata_setup.writer.atomic import locked, replace_all, replacement
from strata_setup.writer.journal import stored, writing_as


def keep(
    survey: Survey, name: str, data: bytes | None, record: dict[str, Any] | None = None
) -> list[HostPath]:
    """Store a table, or with no `data` retire it. What is replaced stays beside it as `.previous`."""
    store, owner = survey.store, writing_as(survey)
    with locked(store.folder, owner):
        files = [] if record is None else [stored(store.record_file(name), record)]
        files.append(replacement(store.folder / name, data))
        files = [file for file in files if file.old != file.new]
        earlier = [
            replacement(store.folder / f"{file.path.name}.previous", file.old) for file in files if file.old
        ]
        replace_all([*earlier, *files], owner)
    return [file.path for file in files]


def add(survey: Survey, source: HostPath) -> tuple[HostPath, bool, list[HostPath]]:
    """Keep a table under its right name. Returns that path, whether it was mended, and what changed."""
    try:
        original = source.read()
        table = parse(data := mend(original))
    except OSError as error:
        raise BadInput(f"cannot read {source}: {error.strerror}") from None
    except Refusal as cause:
        raise BadInput(f"the engine would refuse {source}: {cause}") from None
    if not table.rows:
        raise BadInput(f"{source} has no rows")
    if table.revision != 1:
        raise BadInput(f"{source} is a V2 table, which is never picked", "name it in the config yourself")
    if not re.fullmatch(rf"{ARCH}-[\w.+-]{{1,120}}", table.name, re.ASCII):
        raise BadInput(f"the header of {source} does not name an architecture and a version")
    return survey.store.folder / table.name, data != original, keep(survey, table.name, data)
