"""Real published files, read in place. Each must read as the corpus's SOURCES.tsv says."""

import csv
import json
import re
import shutil
from pathlib import Path

import pytest

from strata_setup.blas import BY_NAME
from strata_setup.catalog.table import BadTable, Case, parse
from strata_setup.host import gpus
from strata_setup.tuner.engine_tuner import Transcript
from strata_setup.tuner.job import Job
from strata_setup.writer.jsonedit import merge, revert
from tests.support.hosts import CONFIG, FP16, LT, NODES, RB
from tests.support.shared import CORPUS, needs_corpus

pytestmark = needs_corpus


def sources(folder, prefix=""):
    file = CORPUS / folder / "SOURCES.tsv"
    rows = (
        csv.DictReader(file.read_text().splitlines(), delimiter="\t", quoting=csv.QUOTE_NONE)
        if file.exists()
        else ()
    )
    return pytest.mark.parametrize(
        "source", [pytest.param(row, id=row["file"]) for row in rows if row["file"].startswith(prefix)]
    )


@sources("gpus", "kfd/")
def test_kfd(host, source):
    shutil.copytree(CORPUS / "gpus" / source["file"] / "nodes", host / NODES)
    expected = []
    for first, last, arch, by_id in re.findall(
        r"(\d+)(?:-(\d+))?=(\w+)(?: \((gfx\w+))?", source["expected_arch"]
    ):
        if arch != "cpu":
            expected += [by_id or (None if arch == "unknown" else arch)] * (
                int(last or first) - int(first) + 1
            )
    result = host.run("detect")
    assert [(gpu["index"], gpu["arch"]) for gpu in result["gpus"]] == list(enumerate(expected))
    if source["file"] == "kfd/mi300a-x4":
        assert [gpu["pci"][:4] for gpu in result["gpus"]] == ["0000", "0001", "0002", "0003"]
    if source["file"] == "kfd/radeon-vii":
        assert result["gpus"][0]["vram_bytes"] == 17163091968


@sources("gpus", ("rocminfo/", "hipinfo/"))
def test_listings(source):
    read = gpus.parse_rocminfo if source["file"].startswith("rocminfo") else gpus.parse_hipinfo
    listed = read((CORPUS / "gpus" / source["file"]).read_text())
    assert [gpu.arch for gpu in listed] == re.findall(r"gfx\w+", source["expected_arch"])
    assert all(gpu.name.startswith("AMD Radeon") and gpu.vram_bytes and gpu.pci for gpu in listed)
    if "override" in source["file"]:
        assert [(gpu.chip, gpu.integrated) for gpu in listed] == [("gfx1032", False), ("gfx90c", True)]


def test_windows_instance_ids():
    def instance(name):
        return re.search(r"(PCI|ROOT)\\\S+", (CORPUS / "gpus/windows" / name).read_text())[0]

    assert gpus.adapter_gpu(instance("dxdiag-rx570.txt"), "").arch == "gfx803"
    assert gpus.adapter_gpu(instance("pnputil-disconnected-virtual.txt"), "") is None


@sources("tables")
def test_tables(source):
    data = (CORPUS / "tables" / source["file"]).read_bytes()
    if "renamed-magic" in source["file"]:
        with pytest.raises(BadTable, match="line 2: found CORTEX"):
            parse(data)
    table = parse(data.replace(b"CORTEX_", b"STRATA_"))
    assert len(table.rows) == int(source["rows"])
    assert table.name == Path(source["file"]).name.replace("-t8k", "")


@sources("configs")
def test_a_merge_into_each_config_reverts_to_the_byte(source):
    text = (CORPUS / "configs" / source["file"]).read_bytes().decode()
    merged, edits = merge(text, ["/new"], {LT: None, RB: "/new"})
    assert json.loads(merged)["args"] == json.loads(text)["args"]
    assert merged.count("\r\n") in (0, merged.count("\n"))
    assert revert(merged, edits)[0] == text


def lay_out(host, name, path=CONFIG):
    config = json.loads(host.put(path, (CORPUS / "configs" / name).read_bytes()).read_bytes())
    return config, ("--config", host / path)


def test_config_of_two_architectures(host):
    config, flags = lay_out(host.cards("7900xtx", "r9700").rocm(), "linux-r9700-plus-7900xtx.json")
    for arch in ("gfx1201", "gfx1100"):
        host.table(f"{config['cwd']}/tools/hip", arch)
    result = host.write(*flags)
    assert [table["arch"] for table in result["tables"]] == ["gfx1201", "gfx1100"]
    assert result["written"] == []


def test_config_with_a_rocblas_folder(host):
    config, flags = lay_out(
        host.cards("6900xt", "6900xt").rocm(rocblas="5.6.0.8d1ae90e"), "linux-2x-rx6900xt.json"
    )
    host.table(config["env"][RB], "gfx1030", "5.6.0.8d1ae90e")
    result = host.write(*flags)
    assert result["env"] == {RB: config["env"][RB], FP16: "1"}
    assert result["written"] == []


def test_config_with_a_wheel_and_no_env(host):
    config, flags = lay_out(host.cards("r9700").rocm(), "linux-r9700-wheel-no-env.json")
    host.rocm(config["lib_dirs"][0].removesuffix("/lib"), "1.5.0")
    assert host.run("detect", *flags)["tables"][0]["active"] is False
    assert host.write(*flags)["env"][LT].endswith("gfx1201-hipblaslt-100500.txt")
    assert host.json()["lib_dirs"] == config["lib_dirs"]


def test_config_on_one_line_without_a_backend(host):
    home = "/home/user/Strata-0.2.2"
    config, flags = lay_out(
        host.cards("halo").rocm(hipblaslt="1.4.1"),
        "linux-gfx1151-wheels-one-line.json",
        f"{home}/strata-a.json",
    )
    host.rocm(config["lib_dirs"][0].removesuffix("/lib"), "1.4.0").table(
        f"{home}/tools/hip", "gfx1151", "100400"
    )
    result = host.write(*flags)
    assert result.states == ["matched"]
    assert result["written"] == []
    assert result["engine"] == home


@pytest.mark.parametrize(
    ("name", "arch"), [("windows-r9700.json", "gfx1201"), ("windows-7900xtx-hand-edited.json", "gfx1100")]
)
def test_windows_configs_need_no_change(host, cli, name, arch):
    config, flags = lay_out(host, name, "/D/strata-a.json")
    assert host.write(*flags, "--arch", arch).code == 2  # not on Linux
    host.put("strata-setup-capture.json", '{"version": 1, "windows": true, "env": {}}')
    engine, table = (path.replace(":", "").replace("\\", "/") for path in (config["exe"], config["env"][LT]))
    host.put(f"{config['lib_dirs'][0]}/libhipblaslt.dll".replace(":", "").replace("\\", "/"))
    host.put(
        Path(engine).with_name("BUILD.json"),
        '{"source": "prebuilt", "lib_dirs": ["rocm/bin"], "hipblaslt_version": 100500}',
    )
    host.table(Path(table).parent, arch, "100500")
    result = host.write(*flags, "--arch", arch)
    assert result["env"] == config["env"]
    assert result["lib_dirs"] == config["lib_dirs"]
    assert result["written"] == []
    assert result["tables"][0]["active"]


LOGS = {  # exit code, enabled, refused, fallbacks, a finding
    "enabled-two-cards-gfx1100.log": (0, [("gfx1100", 100202, 26)] * 2, 0, None, "log-no-summary"),
    "no-tuning-line-gfx1201.log": (4, [], 0, None, "log-untuned"),
    "verbose-one-uncovered-shape-gfx1151.log": (0, [("gfx1151", 100401, 48)], 0, None, "log-uncovered"),
    "summary-no-fallbacks-gfx1201.log": (0, [("gfx1201", 100202, 24)], 0, 0, None),
    "rocblas-verbose-refused-gfx906.log": (0, [("gfx906", "5.5.0.cd957402309", 80)], 0, 1, "log-fallbacks"),
    "hipblaslt-version-mismatch.log": (4, [], 1, None, "log-refused"),
    "hipblaslt-arch-mismatch.log": (4, [], 1, None, "log-refused"),
    "rocblas-version-mismatch.log": (4, [], 1, 0, "log-no-launches"),
    "packaged-table-taken.log": (0, [("gfx1100", 100200, 26)], 0, None, "log-no-summary"),
    "packaged-table-not-used.log": (4, [], 0, None, "log-table-not-used"),
    "setup-no-table-warning.log": (4, [], 0, None, "log-untuned"),
}


@pytest.mark.parametrize("name", LOGS)
def test_logs(host, name):
    result = host.run("check", "--log", CORPUS / "logs" / name)
    log, (*expected, finding) = result["log"], LOGS[name]
    enabled = [(line["arch"], line["version"], line["rows"]) for line in log["enabled"]]
    assert [result.code, enabled, len(log["refused"]), log["fallbacks"]] == expected
    assert finding in result.codes if finding else not result.codes
    assert log["uncovered"] == [{"dtype": "bf16", "n": 256, "k": 2560, "ldy": 256}] * ("uncovered" in name)
    if name.startswith("rocblas-verbose"):
        assert {finding["level"] for finding in result["findings"]} == {"note"}


def heard(name, library, arch, version, *cases):
    """The measurement of each case that a tuner's output brings to an end."""
    transcript = Transcript(Job(BY_NAME[library], arch, version, cases, {}, {}))
    news = map(transcript.hear, (CORPUS / "logs" / name).read_text().splitlines())
    return list({measured.case: measured for measured in news if measured}.values())


def test_real_tuner_output():
    build = "rocblas", "gfx906", "5.5.0.cd957402309"
    down, up, wide = (Case("f16o", n, k, n, 2048) for n, k in ((320, 10240), (10240, 320), (10240, 2560)))
    winners = heard("tuner-rocblas-winners.txt", *build, down, up, wide)
    assert [(winner.solution, round(winner.gain, 2)) for winner in winners] == [
        (-605557555, 1.3),
        (-605557634, 1.1),
    ]
    (kept,) = heard("tuner-rocblas-keeps-default.txt", *build, wide)
    assert kept.verdict == "lost"
    assert kept.solution is None
    assert kept.best_ms == 7.25
    case = Case("bf16", 256, 2560, 256, 1024)
    assert heard("tuner-hipblaslt-head.txt", "hipblaslt", "gfx1151", "100401", case) == []
