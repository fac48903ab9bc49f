"""Seeded property tests, files as people save them, and the limits."""

import contextlib
import io
import json
import os
import subprocess
import sys
import zlib

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from strata_setup.blas import ROCBLAS
from strata_setup.catalog.table import BadTable, Case, Row, Table, mend, parse, render
from strata_setup.engine.config import KEYS
from strata_setup.engine.log_reader import last_start
from strata_setup.errors import BadInput
from strata_setup.host import gpus, hardware, kfd, versions
from strata_setup.host.hardware import Gpu
from strata_setup.writer.jsonedit import merge, revert
from tests.support import kernels
from tests.support.hosts import CHECKOUT, CONFIG, LT, NODES, STATE, SWITCH, table_text

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=150)
settings.load_profile("seeded")
reusing_host = settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=60)
NUMBERS = st.sampled_from(["0", "1", "-1", "007", "4096", "9" * 5000, "\u0663", "\u00b2", "1.5", "0x1"])
JSON = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.text(max_size=8)
    | st.sampled_from(["hip", "/opt/rocm/lib", "..", "\0"]),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.sampled_from([LT, SWITCH, "A", '}"']), inner, max_size=3)
    ),
    max_leaves=6,
)


def damaged(text):
    """`text`, with some of its words replaced."""
    words = text.replace("=", "= ").replace("\n", " \n ").split(" ")
    edits = st.dictionaries(st.integers(0, len(words) - 1), NUMBERS | st.text(max_size=5), max_size=3)
    return edits.map(
        lambda new: " ".join(new.get(at, word) for at, word in enumerate(words)).replace("= ", "=")
    )


@given(
    st.binary()
    | damaged(table_text()).map(str.encode)
    | damaged(table_text(version="5.2.0.")).map(str.encode)
)
def test_a_table_is_refused_or_reads_back_from_our_writer(data):
    try:
        table = parse(mend(data))
    except BadTable as cause:
        assert "line" in str(cause)
    else:
        assert parse(render(table, "x")).rows == table.rows


@given(
    st.dictionaries(st.tuples(*[st.integers(1, 2**30)] * 3), st.none() | st.integers(-(2**31), 2**31 - 1)),
    st.text(),
)
def test_a_table_that_we_write_reads_back(solutions, comment):
    rows = tuple(Row(Case("f16o", n, k, n, t), solution) for (n, k, t), solution in solutions.items())
    table = Table(ROCBLAS, "gfx1030", "5.2.0.", rows)
    assert parse(render(table, comment, [comment])) == table


@given(
    damaged("".join(f"#define ROCBLAS_VERSION_{part} 5\n" for part in ("MAJOR", "MINOR", "PATCH", "TWEAK")))
)
def test_a_header_gives_a_safe_version_or_none(text):
    version = versions.parse_header(ROCBLAS, text)
    assert version is None or (version.count(".") >= 3 and "/" not in version)


@reusing_host
@given(damaged("simd_count 4\ngfx_target_version 110000\ndevice_id 29772\nlocation_id 768\nunique_id 1"))
def test_one_node_never_costs_another(host, text):
    host.cards("7900xtx", "r9700").put(f"{NODES}/1/properties", text)
    assert host.run("detect")["gpus"][-1]["arch"] == "gfx1201"
    assert all(value >= 0 for value in kfd.parse_properties(text).values())


@given(st.lists(NUMBERS | st.text(max_size=6) | st.just("GPU-a")).map(",".join), st.booleans())
def test_a_mask_keeps_only_cards_that_exist_and_each_once(value, windows):
    gpus = [Gpu("gfx1100", uuid="GPU-a"), Gpu(None)]
    for kept in (hardware.rocr_mask(value, gpus), hardware.hip_mask(value, gpus, windows)):
        assert kept in ([], [0], [1], [0, 1], [1, 0])


@given(
    damaged(
        "device 0: X\n arch gfx1200, 15.9 GiB\n"
        "Agent 1\nDevice Type: GPU\nName: gfx1200\nSize: 5\nBDFID: 7\n"
        "device# 0\ngcnArchName: gfx1200"
    )
)
def test_a_listing_gives_a_known_architecture_or_none(text):
    for read in (gpus.parse_rocminfo, gpus.parse_hipinfo, gpus.parse_strata_device):
        assert all(gpu.arch in (None, "gfx1200") for gpu in read(text))


@given(
    st.binary()
    | damaged(
        "prefill gemm: hipBLASLt tuning enabled (26 rows, gfx1100, version 100202)\n"
        + "prefill gemm: Lt fallback; no calibration for dtype=f16 T=1 N=2 K=3 ldy=4\n"
        + "prefill gemm: rocBLAS tuning summary tuned_launches=1 fallbacks=2\n"
    ).map(str.encode)
)
def test_a_log_yields_only_geometries_that_can_be_tuned(data):
    with contextlib.suppress(BadInput):
        assert all(0 < shape.n <= shape.ldy for shape in last_start(io.BytesIO(data), "log").uncovered)


@reusing_host
@given(st.dictionaries(st.sampled_from(KEYS), JSON, max_size=3))
def test_any_config_is_written_or_refused_whole(host, keys):
    host.cards("7900xtx").rocm().checkout(**{key: value for key, value in keys.items() if key != "exe"})
    before, result = host.json(), host.write()
    assert result.code in (0, 2, 3)
    ours = () if result.code else ("env", "lib_dirs")
    assert {key: value for key, value in host.json().items() if key not in ours} == {
        key: value for key, value in before.items() if key not in ours
    }
    assert host.write()["written"] == []


@given(
    st.dictionaries(st.text(max_size=4), JSON, min_size=1, max_size=4),
    st.none() | st.dictionaries(st.sampled_from([LT, SWITCH, "A"]), st.text(min_size=1, max_size=4)),
    st.dictionaries(st.sampled_from([LT, SWITCH]), st.none() | st.text(min_size=1, max_size=4)),
    st.sampled_from([None, 0, 1, 4, "\t"]),
    st.sampled_from(["\n", "\r\n"]),
)
def test_a_merge_changes_only_our_keys_and_reverts(others, env, wanted, indent, newline):
    document = others | ({} if env is None else {"env": env})
    text = json.dumps(document, indent=indent, ensure_ascii=False).replace("\n", newline)
    merged, edits = merge(text, ["/lib"], wanted)
    after = json.loads(merged)
    assert list(after.items())[: len(others)] == list(others.items())
    assert after.get("env", {}) == {
        name: value for name, value in ((env or {}) | wanted).items() if value is not None
    }
    assert revert(merged, edits)[0] == text


def test_a_key_that_stands_twice_is_removed_twice():
    assert json.loads(merge('{"env": {"A": "1", "B": "2", "A": "3"}}', [], {"A": None})[0]) == {
        "env": {"B": "2"}
    }


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ('{"exe": "e", "args": []}'.encode("utf-16"), "not UTF-8"),
        (b'{"exe": "\xe9", "args": []}', "not UTF-8"),
        ('{"exe": "e",\n "args": [],}', "not valid JSON"),
        ("", "not valid JSON"),
        ('{"exe": "e", "args": [], "lib_dirs": "/x"}', '"lib_dirs" must be a list'),
        ('{"exe": "e", "args": [], "gpu": true}', '"gpu" must be'),
        ("[" * 200 + "]" * 200, "limit of 100 levels"),
        ("[" * 200_000, "limit of 100 levels"),
        (" " * (9 << 20), "limit of 8 MiB"),
    ],
    ids=range(9),
)
def test_a_bad_config_names_the_cause_and_stays(xtx, content, cause):
    xtx.checkout().put(CONFIG, content)
    before, result = xtx.snapshot(), xtx.write()
    assert result.code == 2
    assert cause in result.said("bad-input")
    assert xtx.snapshot() == before


@pytest.mark.parametrize("make", [os.mkfifo, lambda path: os.symlink(path.name, path)])
@pytest.mark.parametrize(
    ("path", "code"),
    [
        (CONFIG, 2),
        (f"{CHECKOUT}/engine/strata", 0),
        (f"{CHECKOUT}/engine/BUILD.json", 0),
        (f"{CHECKOUT}/tools/hip/gfx1100-hipblaslt-100202.txt", 0),
        ("/opt/rocm/include/hipblaslt/hipblaslt-version.h", 0),
        (f"{kernels.LIBRARY}/TensileLiteLibrary_lazy_Mapping.dat", 0),
        (f"{STATE}/shipped/gfx1100-hipblaslt-100202.txt", 1),
        ("/etc/ld.so.cache", 0),
    ],
)
def test_a_fifo_or_link_loop_does_not_hang_us(xtx, make, path, code):
    xtx.checkout().put(path).unlink()
    make(xtx / path)
    assert xtx.write().code == code


CAPPED = """
import resource
from strata_setup.cli.main import main
resource.setrlimit(resource.RLIMIT_AS, (512 << 20, 512 << 20))
main()
"""


@pytest.mark.parametrize("start", [b"\x81\xa9solutions\xdd\x7f\xff\xff\xff", b"\xdd\x05\x00\x00\x00"])
@pytest.mark.parametrize("mebibytes", [90, 600])
def test_a_kernel_file_that_unpacks_to_too_much_is_only_unchecked(xtx, start, mebibytes):
    kernels.install(xtx)
    packer = zlib.compressobj(1)
    bomb = (
        packer.compress(start)
        + b"".join(packer.compress(b"\x90" * (1 << 20)) for _ in range(mebibytes))
        + packer.flush()
    )
    xtx.put(f"{kernels.LIBRARY}/{kernels.shard_name('HS')}.dat.zlib", bomb)
    xtx.table(STATE, solution=100)
    printed = subprocess.check_output([sys.executable, "-c", CAPPED, "detect", "--json", *xtx.flags])
    assert json.loads(printed)["tables"][0]["ids"] == "unchecked"
