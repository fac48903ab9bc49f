"""Write the schema of `--json` from the types in `strata_setup/actions/document.py`."""

import json
from pathlib import Path

import msgspec

from strata_setup import resources
from strata_setup.actions.document import Document

FILE = Path(resources.DATA, "output.schema.json")


def schema() -> dict[str, object]:
    definitions = msgspec.json.schema(Document)["$defs"]
    top = definitions.pop("Document") | {"title": "strata-setup --json"}
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **top, "$defs": definitions}


if __name__ == "__main__":
    FILE.write_text(json.dumps(schema(), indent=1) + "\n")
