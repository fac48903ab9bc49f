"""Cross-compiles the Windows stand-ins: python -m tests.windows.build FOLDER."""

import subprocess
import sys
from pathlib import Path

from tests.builtin import standin

folder, here = Path(sys.argv[1]), Path(__file__).parent
standin.build(folder, windows=True)
for source, output, *flags in (
    ("cfgmgr32.cpp", "fake-cfgmgr32.dll", "-shared"),
    ("strata-device.cpp", "strata-device.exe"),
):
    subprocess.run(
        ["x86_64-w64-mingw32-g++", "-static", *flags, here / source, "-o", folder / output], check=True
    )
