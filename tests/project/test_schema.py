import json

from scripts import write_schema


def test_the_published_schema_is_the_one_that_the_types_give():
    published = json.loads(write_schema.FILE.read_text())
    assert published["properties"].keys() == write_schema.schema()["properties"].keys()
    for name, definition in write_schema.schema()["$defs"].items():
        assert published["$defs"][name]["properties"].keys() == definition["properties"].keys(), name
