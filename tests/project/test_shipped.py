"""The tables that come with the package."""

import re
from pathlib import Path

import pytest

from strata_setup import resources
from strata_setup.blas import HIPBLASLT
from strata_setup.catalog.files import shipped_tables
from strata_setup.catalog.table import parse
from strata_setup.host.machine import Host
from tests.support.shared import CORPUS, needs_corpus

TABLES = Path(resources.TABLES)
FILES = {path.relative_to(TABLES).as_posix().removesuffix(".txt"): path for path in TABLES.rglob("*.txt")}
NO_GAIN = {"gfx1200-hipblaslt-100401", "gfx1201-hipblaslt-100200", "gfx1201-hipblaslt-100401"}
NEWER_THAN_THE_CORPUS = "gfx1032-rocblas-5.8.0.efafc1c1"
SUPERSEDED = {
    "tables/gfx1100-hipblaslt-100200",  # a fork's, with rows of its own
    "tables/gfx1100-hipblaslt-100202",  # another revision than the pull request's
    "tables/gfx1100-hipblaslt-100401",  # the 26-row revision
    "tables/gfx1200-hipblaslt-100202-t8k",  # an unlisted variant
}


def content(path):
    table = parse(re.sub(rb"(CORTEX|NOSTROMA)_", b"STRATA_", path.read_bytes()))
    return table.name, frozenset(table.rows)


def ids(path):
    return {row.solution for row in parse(path.read_bytes()).rows}


@pytest.mark.parametrize("stem", sorted(FILES))
def test_each_is_named_by_its_header_and_has_its_credit(stem):
    path = FILES[stem]
    table, lines = parse(path.read_bytes()), path.read_text().splitlines()
    assert path.name == table.name
    assert lines[1].startswith("STRATA_")
    assert "Niko1221 and the Strata contributors" in lines[2]
    assert f"| `{stem}` | {len(table.rows)} |" in (TABLES / "README.md").read_text(encoding="utf-8")


def test_another_builds_table_shares_a_name_and_no_id():
    others = list(TABLES.glob("other-builds/*.txt"))
    assert len(others) == 3
    for path in others:
        assert not ids(path) & ids(TABLES / path.name)


def test_all_but_three_hipblaslt_tables_have_a_sound_names_file():
    files = [file for file in shipped_tables(Host()) if file.parsed.blas is HIPBLASLT]
    unnamed = [file.name for file in files if not file.names]
    assert unnamed == [f"{arch}-hipblaslt-100500.txt" for arch in ("gfx1101", "gfx1200", "gfx1201")]
    assert len(list(TABLES.rglob("*.json"))) == len(files) - len(unnamed)


@needs_corpus
def test_all_that_is_published_and_gains_something_is_shipped():
    published = {
        path.relative_to(CORPUS).as_posix().removesuffix(".txt"): content(path)
        for path in CORPUS.glob("*tables/**/*.txt")
    }
    shipped = {stem: content(path) for stem, path in FILES.items()}
    left_out = {stem for stem, table in published.items() if table not in shipped.values()}
    assert {stem.rpartition("/")[2] for stem in left_out - SUPERSEDED} == NO_GAIN
    unpublished = [stem for stem, table in shipped.items() if table not in published.values()]
    assert set(unpublished) == {"gfx1100-hipblaslt-100202", NEWER_THAN_THE_CORPUS}
    _, other_revision = published["tables/gfx1100-hipblaslt-100202"]
    differences = {
        f"{row.case} {row.solution}" for row in shipped["gfx1100-hipblaslt-100202"][1] - other_revision
    }
    assert differences == {"bf16 1 2560 1 4096 540", "bf16 4 10240 4 8192 541"}
