"""Runs the real wizard on the example host, in a terminal of 80 columns, and saves the screen as wizard.svg.

python -m docs.make_picture
"""

import html
import io
import re
import shutil
import sys
import tempfile
from pathlib import Path

from rich.console import Console
from rich.text import Text

from tests.support.terminal import converse

PICTURE = Path(__file__).with_name("wizard.svg")


def wizards_screen() -> str:
    """Return what the wizard prints, without the folder that stands in for the host's root."""
    with tempfile.TemporaryDirectory() as folder:
        root, program = Path(folder, "host"), Path(folder, "strata-setup")
        shutil.copytree(PICTURE.parents[1] / "examples/example-host", root, ignore=lambda *_: ["var"])
        program.touch(0o755)
        state = root / "home/me/.local/share/strata-setup"
        env = {"STRATA_SETUP_ROOT": str(root), "STRATA_SETUP_STATE_DIR": str(state)}
        env |= {"HOME": str(root / "home/me"), "PATH": folder, "LD_LIBRARY_PATH": "", "NO_COLOR": ""}
        answers = ("Set that one up? [Y/n]: ", "y"), ("Write it? [Y/n]: ", "y")
        _, screen = converse([sys.executable, "-m", "strata_setup"], *answers, env=env)
    for stand_in in (f" --root {root}", f" --state-dir {state}", str(root), "\r"):
        screen = screen.replace(stand_in, "")
    return "$ strata-setup\n" + screen


def drawn(screen: str) -> str:
    console = Console(record=True, width=80, file=io.StringIO())
    console.print(Text.from_ansi(screen))
    picture = console.export_svg(title="strata-setup, on the example host", unique_id="wizard")
    return re.sub(r"\s*@font-face \{.*?\}", "", picture, flags=re.DOTALL)  # fetch no font


def words_in(picture: str) -> list[str]:
    return html.unescape(" ".join(re.findall(r"<text[^>]*>([^<]*)", picture))).split()


if __name__ == "__main__":
    PICTURE.write_text(drawn(wizards_screen()))
