"""Makes a made-up host count as the running one, so that its probes, tuners and device checks run.

As a script: live.py ARGUMENTS..., with the host given by --root.
"""

from strata_setup.cli.main import main
from strata_setup.facts import host as host_facts
from strata_setup.host.machine import Host


def live_host(*arguments):
    host = Host(*arguments)
    host.live = True
    return host


if __name__ == "__main__":
    host_facts.Host = live_host
    main()
