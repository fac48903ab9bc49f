"""The docs' links lead somewhere, and their commands run."""

import re
import shlex
import shutil

import pytest

from tests.support.hosts import CHECKOUT, NEW_ENGINE, STATE, table_text
from tests.support.shared import REPOSITORY

FOLDERS = (".", "benchmarks", "docs", "examples", "tables")
PAGES = [page for folder in FOLDERS for page in sorted((REPOSITORY / folder).glob("*.md"))]


def code_of(page, language=r"\w+"):
    return "".join(re.findall(rf"(?ms)^```{language}\n(.*?)^```", (REPOSITORY / page).read_text()))


def commands(page):
    lines = re.findall(r"(?m)(?:^|RUN |bin/|command: )strata-setup\b(.*)", code_of(page))
    return [shlex.split(line, comments=True) for line in lines]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(REPOSITORY).as_posix())
def test_links(page):
    for path, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text()):
        text = (page.parent / path if path else page).read_text()
        assert not anchor or f"# {anchor}\n".replace("-", " ") in text.lower().replace("-", " ")


def test_the_readmes_example(cli, tmp_path):
    shutil.copytree(REPOSITORY / "examples", tmp_path / ".venv", ignore=shutil.ignore_patterns("var"))
    (arguments,) = filter(None, commands("README.md"))
    result = cli(*arguments)
    assert result.code == 0
    assert "  tuned     GPU 0 uses gfx1100" in result.out
    assert "warning" not in result.out


@pytest.mark.parametrize("page", ["docs/AMD_HIP.md", "docs/tables.md"])
def test_a_guide_from_top_to_bottom(xtx, cli, as_live, tmp_path, page):
    xtx.checkout(NEW_ENGINE).tuner()
    xtx.put(f"{CHECKOUT}/serve/server.py"), xtx.script(f"{CHECKOUT}/.venv/bin/python", "")
    (tmp_path / "mine.txt").write_text(table_text())
    (tmp_path / "engine.log").write_text(
        "prefill gemm: hipBLASLt tuning enabled (1 rows, gfx1100, version 100202)"
    )
    env = {"STRATA_SETUP_ROOT": str(xtx.root), "STRATA_SETUP_STATE_DIR": str(xtx / STATE)}
    env |= {"STRATA_SETUP_ENGINE": str(xtx / CHECKOUT), **xtx.knobs(version="100202")}
    for arguments in commands(page):
        if arguments[:1] == ["run"]:  # it would replace this process
            continue
        # This host's libraries are empty files, which only --verify would load.
        assert cli(*arguments, env=env).code == ("--verify" in arguments), arguments


@pytest.mark.parametrize(
    "command",
    ["wizard", "configure", "run", "check", "tune-missing", "bench", "optimize", "report", "tables add"],
)
def test_the_manual_has_each_option_of_the_help(cli, command):
    manual = "".join(page.read_text() for page in REPOSITORY.glob("docs/*.md"))
    options = set(re.findall(r"(?m)^  (--[\w-]+)", cli(*command.split(), "--help").out))
    assert options
    assert options <= set(re.findall(r"--[\w-]+", manual))


def test_the_python_example(capsys):
    exec(code_of("docs/reference.md", "python"), {})
    state, written = capsys.readouterr().out.splitlines()
    assert state == "matched"
    assert "engine.env" in written
