"""A report, unpacked and given to --root, gives the same plan."""

import gzip
import json
import tarfile
from pathlib import Path

import pytest

from tests.support import builds, kernels
from tests.support.compile import compile_c
from tests.support.hosts import CHECKOUT, CONFIG, LT, NEW_ENGINE, SECRET, STATE, table_text


def replay(host, cli, *flags, env=None):
    """The plan here, and the plan from its report in another environment."""
    original = host.run("detect", *flags, env=env)
    (archive,) = host.run("report", *flags, env=env)["written"]
    with tarfile.open(archive) as tar:
        tar.extractall(filter="data")
        content = " ".join(tar.getnames()) + "".join(
            tar.extractfile(member).read().decode() for member in tar if member.isfile()
        )
    assert SECRET not in content
    assert "/me/" not in content
    replayed = cli(
        "detect", "--json", "--root", "strata-setup-report", env={"HIP_VISIBLE_DEVICES": "", "HOME": "/x"}
    )
    return [
        json.loads(
            json.dumps(
                {**result, "findings": [(f["code"], f["message"]) for f in result["findings"]]}
            ).replace("/home/me/", "/home/user/")
        )
        for result in (original, replayed)
    ]


def test_probes_links_elf_and_the_id_check_carry_over(host, cli, as_live):
    host.cards("igpu", "7900xtx", "r9700").rocm("/opt/rocm-7.2").link("opt/rocm", "/opt/rocm-7.2/")
    library = compile_c(
        "int hipblasLtGetVersion(void *h, int *v) { *v = 100500; return 0; }",
        host / "opt/rocm-7.2/lib/libhipblaslt.so.1",
        "-shared",
        "-Wl,-soname,libhipblaslt.so.1",
    )
    host.checkout(env={"HF_TOKEN": SECRET, "ROCR_VISIBLE_DEVICES": "2,1"})
    compile_c(
        'char *s = "STRATA_HIPBLASLT_TABLE"; int main() {}', host / f"{CHECKOUT}/engine/strata", library
    )
    host.table(f"{CHECKOUT}/tools/hip", "gfx1201", "100500")
    (host / "opt/rocm").unlink()
    kernels.install(host)
    (host / "opt/rocm/lib/hipblaslt").rename(host / "opt/rocm-7.2/lib/hipblaslt")
    (host / "opt/rocm/lib").rmdir()
    host.link("opt/rocm/lib", "/opt/rocm-7.2/lib")
    host.table(STATE, version="100500", solution=5)
    original, replayed = replay(host, cli, env={"AWS_SECRET": SECRET})
    assert replayed == original
    assert original["libraries"]["hipblaslt"]["source"] == "library"
    assert [table["arch"] for table in original["tables"]] == ["gfx1201", "gfx1100"]
    assert "table-misfit" in dict(original["findings"])


@pytest.mark.parametrize("written", [False, True])
def test_a_package_in_the_store(host, cli, written):
    host.cards("9060xt", "7900xtx").package(exe=NEW_ENGINE)
    if written:
        host.write()
    original, replayed = replay(host, cli, "--gpu", "1,0")
    assert replayed == original
    assert original["env"] == {"STRATA_HIPBLASLT_TABLE": "on"}


def test_an_env_file(xtx, cli):
    xtx.write()
    original, replayed = replay(xtx, cli)
    assert replayed == original
    assert replayed["changes"] == []


def test_a_host_without_a_driver(host, cli):
    host.put("etc/os-release", "ID=fedora")
    original, replayed = replay(host, cli)
    assert replayed == original


@pytest.mark.parametrize("named", [CONFIG, "/home/me/.netrc"])
def test_a_secret_file_named_as_a_table_stays_out(xtx, cli, named):
    xtx.checkout(env={LT: named}).put("/home/me/.netrc", f"password {SECRET}")
    original, replayed = replay(xtx, cli)
    assert replayed == original


def test_a_report_replaces_only_an_archive(xtx):
    assert xtx.checkout().run("report", "--output", xtx / CONFIG).code == 2
    assert xtx.text("report").code == xtx.text("report").code == 0


@pytest.mark.parametrize("user", ["strata", "rocm"])
def test_an_account_named_as_one_of_our_folders(host, cli, user):
    host.cards("9060xt").rocm().package()
    original, replayed = replay(host, cli, env={"USER": user})
    assert replayed == original


def test_user_names_are_gone_wherever_they_stand_in_a_path(xtx, cli):
    table = xtx.table("/mnt/alice-ssd/Alice_models")
    xtx.checkout(env={LT: table}, lib_dirs=["/mnt/c/Users/John Smith/lib"])
    xtx.run("report", env={"USER": "alice", "PATH": "/opt/private-project/bin"})
    content = gzip.decompress(Path("strata-setup-report.tar.gz").read_bytes()).lower()
    assert [word for word in (b"alice", b"smith", b"private-project") if word in content] == []
    _, replayed = replay(xtx, cli, env={"USER": "alice"})
    assert replayed["env"] == {LT: "/mnt/user-ssd/user_models/gfx1100-hipblaslt-100202.txt"}


def test_a_broken_config_beside_a_good_one_is_reported_without_its_text(xtx, cli):
    xtx.checkout().put(f"{CHECKOUT}/strata-z.json", f'{{"api_key": "{SECRET}", "env": "{LT}_V1')
    result = xtx.run("report")
    assert result.code == 0
    assert result.states == ["matched"]
    assert "strata-z.json" in result.said("bad-input")
    assert SECRET.encode() not in gzip.decompress(Path(result["written"][0]).read_bytes())


@pytest.mark.parametrize("flags", [("--gpu", "7"), ("--rocm-path", "/")], ids=" ".join)
def test_a_host_that_cannot_be_planned_for_is_reported_all_the_same(xtx, flags):
    result = xtx.checkout().run("report", flags[0], flags[1].replace("/", str(xtx / "home")))
    with tarfile.open(result["written"][0]) as tar:
        assert any(name.endswith("strata-model.json") for name in tar.getnames())
    assert result.code == 0
    assert result.codes == {"bad-input"}


def test_the_lines_of_the_log_that_we_parse_replay_and_no_others(xtx, cli):
    xtx.checkout(NEW_ENGINE, log="engine.log", args=["--prefill", "auto:16384", "--key", SECRET]).write()
    refusal = "prefill gemm: hipBLASLt version mismatch: file=100202 runtime=100500; using hipBLASEx\n"
    xtx.put(f"{CHECKOUT}/engine.log", f"engine started: strata {SECRET}\nprompt {SECRET}\n{refusal}")
    replay(xtx, cli)
    original, replayed = xtx.run("check"), cli("check", "--json", "--root", "strata-setup-report")
    assert replayed["log"] == original["log"]
    assert replayed.codes == original.codes
    assert "log-refused" in replayed.codes
    (task,) = cli("tune-missing", "--dry-run", "--force", "--json", "--root", "strata-setup-report")["tuning"]
    assert max(case["t"] for case in task["cases"]) == 16384


def test_a_table_that_is_corrected_in_a_report_is_not_called_a_misfit(host, cli):
    kernels.install(host.cards("7900xtx").rocm(hipblaslt="1.3.1"))
    table = host.table(STATE, version="100301", solution=5)
    assert replay(host, cli)[1]["tables"][0]["ids"] == "misfit"
    Path("strata-setup-report" + table).write_text(table_text(version="100301", solution=101))
    assert cli("detect", "--json", "--root", "strata-setup-report")["tables"][0]["ids"] == "unchecked"


def test_a_table_that_is_carried_by_its_names_file_carries_over(host, cli):
    builds.install(host.cards("7900xtx").checkout(), "1.6.0", 100)
    mine = host.put("/mine/gfx1100-hipblaslt-100600.txt", builds.table(100600, 100))
    host.run("tables export", host / "share", "--tables", mine.parent)
    builds.install(host, "1.6.0", 100, builds.names()[::-1])
    original, replayed = replay(host, cli, "--tables", host / "share")
    assert original["tables"][0]["provenance"] == "carried"
    assert original == replayed


@pytest.mark.parametrize("names", [None, "cut", "[]"], ids=["sound", "no JSON", "no object"])
def test_a_names_file_beside_the_configs_table_carries_over(host, cli, names):
    builds.install(host.cards("7900xtx").checkout(), "1.6.0", 100)
    mine = host.put("/mine/gfx1100-hipblaslt-100600.txt", builds.table(100600, 100))
    host.run("tables export", host / "share", "--tables", mine.parent)
    if names:
        host.put("/share/gfx1100-hipblaslt-100600.kernels.json", names)
    host.checkout(env={"STRATA_HIPBLASLT_TUNING": f"/share/{mine.name}"})
    builds.install(host, "1.6.0", 100, builds.names()[::-1])
    original, replayed = replay(host, cli)
    assert ("table-names-damaged" if names else "table-misfit") in dict(original["findings"])
    assert dict(original["findings"]).keys() == dict(replayed["findings"]).keys()
    assert original["tables"] == replayed["tables"]
