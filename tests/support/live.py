"""Makes a made-up host count as the running one, so that its probes, tuners and device checks run.

As a script: live.py ARGUMENTS..., with the host given by --root.
"""

from strata_setup.cli.main import main
from strata_setup.facts import common
from strata_setup.host.machine import Host


def live_host(*arguments):
    host = Host(*arguments)
    host.live = True
    return host


if __name__ == "__main__":
    common.Host = live_host
    main()
