"""Makes a made-up host count as the running one, so that its probes, tuners and device checks run.

As a script: live.py ARGUMENTS..., with the host given by --root.
"""

import contextlib
import sys
from unittest import mock

import psutil

from strata_setup.cli.main import main
from strata_setup.facts import host as host_facts
from strata_setup.host.machine import Host


def live_host(*arguments):
    host = Host(*arguments)
    host.live = True
    return host


@contextlib.contextmanager
def alone_in(folder):
    """Other tests may be running their own stand-ins, and those must not count as a Strata that runs here."""
    everyone = psutil.process_iter

    def ours(attributes):
        return (
            found for found in everyone(attributes) if str(folder) in " ".join(found.info["cmdline"] or ())
        )

    with mock.patch("psutil.process_iter", ours):
        yield


def run():
    host_facts.Host = live_host
    with (
        alone_in(sys.argv[sys.argv.index("--root") + 1]) if "--root" in sys.argv else contextlib.nullcontext()
    ):
        main()


if __name__ == "__main__":
    run()
