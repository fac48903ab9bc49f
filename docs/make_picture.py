"""Runs the real wizard on a made-up host, in a terminal of 80 columns, and saves the screen as wizard.svg.

python -m docs.make_picture
"""

import io
import re
import shutil
import sys
import tempfile
from pathlib import Path

import pexpect
from rich.console import Console
from rich.text import Text

from tests.support.hosts import CHECKOUT, NEW_ENGINE, STATE, FakeHost

here = Path(__file__).parent
with tempfile.TemporaryDirectory() as folder:
    shutil.copytree(
        here.parent / "examples/example-host", root := Path(folder, "host"), ignore=lambda *_: ["var"]
    )
    host = FakeHost(root).checkout(NEW_ENGINE)
    host.put("bin/strata-setup").chmod(0o755)
    env = {"TERM": "xterm", "STRATA_SETUP_ROOT": str(root), "STRATA_SETUP_STATE_DIR": str(host / STATE)}
    env |= {"PATH": str(host / "bin")}
    wizard = pexpect.spawn(
        sys.executable,
        ["-m", "strata_setup"],
        cwd=host / CHECKOUT,
        env=env,
        dimensions=(60, 80),
        encoding="utf-8",
    )
    wizard.logfile_read = screen = io.StringIO()
    wizard.expect_exact("Write it? [Y/n]: ")
    wizard.sendline("y")
    wizard.expect(pexpect.EOF)

# The options that stand in for a real host would only be noise in the command that it prints.
shown = screen.getvalue().replace(f" --root {root} --state-dir {host / STATE}", "").replace("\r\n", "\n")
shown = shown.replace(str(root), "")
console = Console(record=True, width=80, file=io.StringIO())
console.print(Text.from_ansi(shown))
picture = console.export_svg(title="strata-setup, on an example host", unique_id="wizard")
(here / "wizard.svg").write_text(
    re.sub(r"\s*@font-face \{.*?\}", "", picture, flags=re.DOTALL)
)  # fetch no font
