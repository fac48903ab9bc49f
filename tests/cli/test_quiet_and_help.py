import re

import pytest

from tests.support.hosts import CHECKOUT, NEW_ENGINE


def lines(host, command, *arguments):
    result = host.text(command, "--quiet", *arguments)
    return (result.out + result.err).splitlines()


def statuses(host, command, *arguments):
    return [line.partition(":")[0] for line in lines(host, command, *arguments)]


def test_quiet_tells_only_of_a_card_that_is_not_good_or_has_changed(xtx):
    xtx.checkout(NEW_ENGINE)
    write = ("configure", "--write-env")
    assert statuses(xtx, "check") == ["untuned"]
    assert statuses(xtx, *write) == ["tuned"]
    assert statuses(xtx, *write) == []
    assert statuses(xtx, "check") == []
    assert statuses(xtx, *write, "--off") == ["off"]
    assert statuses(xtx, "detect") == []
    assert statuses(xtx, "configure", "--undo") == ["tuned"]
    assert statuses(xtx, "tune-missing", "--dry-run") == []
    xtx.rocm(hipblaslt="1.3.1")
    assert statuses(xtx, *write) == ["untuned"]


def test_quiet_leaves_out_the_card_that_a_write_did_not_touch(host):
    host.cards("7900xtx", "6900xt").rocm(rocblas="5.6.0.8d1ae90e").checkout(NEW_ENGINE, gpu=0)
    host.config(f"{CHECKOUT}/strata-b.json", exe="engine/strata", gpu=1).write()
    (line,) = lines(host.rocm(hipblaslt="1.4.1", rocblas=None), "configure", "--write-env")
    assert "GPU 0" in line


def test_quiet_keeps_errors_exit_codes_and_json(host):
    assert host.text("check", "--quiet").code == 3
    assert lines(host, "check")[0].startswith("  error: ")
    assert host.run("check", "--quiet")["exit_code"] == 3


def test_quiet_keeps_stdout_for_the_variables(xtx):
    result = xtx.text("configure", "--format", "sh", env={"STRATA_SETUP_QUIET": "1"})
    assert all(line.startswith("export ") for line in result.out.splitlines())


def test_help_lists_what_matters_and_the_rest_is_still_taken(xtx, cli):
    listed = re.findall(r"(?m)^  (--[\w-]+)", cli("tables", "export", "--help").out)
    assert listed == ["--engine", "--config", "--gpu", "--json", "--state-dir"]
    assert xtx.run("tables list", "--yes", "--table-mode", "list", "--strict").code == 0


def test_the_list_of_tables_keeps_other_cards_for_verbose(xtx):
    assert "gfx1201" not in xtx.text("tables list").out
    assert "gfx1201" in xtx.text("tables list", "--verbose").out


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("undo", "configure --undo"),
        ("status", "check"),
        ("tune", "tune-missing"),
        ("tables rm", "tables remove"),
        ("chek", "check"),
    ],
)
def test_a_command_that_we_lack_leads_to_the_right_one(cli, typed, meant):
    result = cli(*typed.split())
    assert result.code == 2
    assert meant in result.err
