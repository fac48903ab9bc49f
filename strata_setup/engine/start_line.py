"""How the user starts Strata."""

from strata_setup.engine.config import RunConfig
from strata_setup.engine.discovery import Target
from strata_setup.host.machine import Host
from strata_setup.host.paths import HostPath


def start_scripts(host: Host, config: RunConfig) -> list[HostPath]:
    """List the scripts that Strata's setup wrote beside a config, with its own first."""
    scripts = config.path.parent.glob("run-*.bat" if host.windows else "run-*.sh")
    return sorted(scripts, key=lambda script: config.path.name not in script.peek())


def start_command(host: Host, target: Target) -> tuple[str, ...]:
    """Return the command that starts a target's config; nothing, if we cannot tell."""
    config = target.config
    if not config:
        return ()
    for script in start_scripts(host, config)[:1]:
        if config.path.name in script.peek():
            return (str(script),)
    return ("strata", "launch") if config.is_component else ()
