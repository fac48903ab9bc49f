from pathlib import Path

import pytest

from strata_setup import resources
from strata_setup.catalog.table import BadTable, Case, Row, parse

LT, RB = b"STRATA_HIPBLASLT_TUNING_V1 gfx1100 100202\n", b"STRATA_ROCBLAS_TUNING_V1 gfx1030 5.2.0.\n"


@pytest.mark.parametrize(
    ("data", "solution"),
    [
        (LT + b"f16 4 8 4 16 0", 0),
        (b"\n  # caf\xe9\r\n" + LT + b"\r\n\tf16\t4 8 4 +16 007 \r\n# end", 7),
        (RB + b"f16o 4 8 4 16 default# why\n", None),
        (RB + b"f16o 4 8 4 16 -2147483648   # 1 ms\n", -(2**31)),
    ],
)
def test_accepted(data, solution):
    ((case, found, _),) = parse(data).rows
    assert case[1:] == (4, 8, 4, 16)
    assert found == solution


def test_v2_has_a_kernel_name_and_a_header_alone_loads():
    assert parse(LT.replace(b"V1", b"V2") + b"bf16 1 2 3 4 5 Cijk").rows == (
        Row(Case("bf16", 1, 2, 3, 4), 5, "Cijk"),
    )
    assert parse(LT).rows == ()


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"\xef\xbb\xbf# c\n" + LT, "line 1: it starts with a byte-order mark"),
        (LT.decode().encode("utf-16"), "UTF-16"),
        (b"# only\n", "no header"),
        (LT.replace(b"STRATA", b"CORTEX"), "line 1: found CORTEX_HIPBLASLT_TUNING_V1"),
        (LT.replace(b"\n", b" mp=40\n"), "line 1: the header has 4 fields"),
        (LT.replace(b"100202", b"1.2.2"), "line 1: the version is not"),
        (LT + b"f16 4 8 4 16 1 # fast\n", "line 2: a comment"),
        (LT + b"f16 4 8 4 16 1 name\n", "line 2: 7 fields"),
        (LT + b"F16 4 8 4 16 1\n", "line 2: the type"),
        (LT + b"f16 4 8 3 16 1\n", "ldy is smaller"),
        (LT + b"f16 4 0 4 16 1\n", "must be positive"),
        (LT + b"f16 4 8 4 16 -1\n", "cannot be negative"),
        (LT + b"f16 4 8 4 16 default\n", "the id is not"),
        (LT + b"f16 4 8 4 0x10 1\n", "T is not"),
        (LT + b"f16 4 8 4 1_0 1\n", "T is not"),
        (LT + "f16 \u0664 8 4 16 1\n".encode(), "N is not"),
        (LT + b"f16 4 8 4 16 2147483648\n", "32-bit"),
        (LT + b"f16 4 8 4 16 1\n\nf16 4 8 4 016 2\n", "line 4: a second row"),
        (RB + b"f16 4 8 4 16 1\n", "must be f16o"),
    ],
)
def test_refused(data, cause):
    with pytest.raises(BadTable, match=cause):
        parse(data)


def test_every_shipped_table_is_valid_named_for_its_header_and_credited():
    files, credits = (
        sorted(Path(resources.TABLES).glob("*.txt")),
        Path(resources.TABLES, "README.md").read_text(),
    )
    assert len(files) >= 15
    for file in files:
        table = parse(file.read_bytes())
        assert table.name == file.name
        assert table.rows
        assert file.read_text().splitlines()[1].startswith("STRATA_")
        assert file.stem in credits
