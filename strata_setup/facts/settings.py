"""What the file that a write goes to has now, and what the ledger knows of it."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from msgspec import structs

from strata_setup.blas import BOTH
from strata_setup.engine import variables
from strata_setup.engine.discovery import Target
from strata_setup.engine.env_file import EnvFile, format_of
from strata_setup.facts.host import HostFacts
from strata_setup.host import rocm
from strata_setup.host.machine import Host
from strata_setup.host.paths import HostPath
from strata_setup.state.ledger import Choices, FileRecord

# Of the user's own variables in an env file, these bear on tables. The others may be secret.
_RELEVANT = re.compile(
    "|".join([*variables.OURS, r"(LD_LIBRARY_)?PATH|\w+_(VISIBLE_DEVICES|TENSILE_LIBPATH)|HSA_OVERRIDE_\w+"])
)


def read_settings(
    host: Host, facts: HostFacts, target: Target, file: HostPath
) -> tuple[FileRecord, Mapping[str, str], Sequence[str], Mapping[str, str]]:
    """Return a file's record, our variables and library folders in it, and the environment below them."""
    if target.config and not facts.env_file:
        written = variables.ours_in(target.config.env)
        record = facts.ledger.record(file) or _record_before_renaming(host, facts, written)
        return record, written, target.config.lib_dirs, host.env

    def look() -> dict[str, Any]:
        found = read_env_file(host, file, facts.ledger.record(file), facts.options.format)
        theirs = {name: value for name, value in found.theirs.items() if _RELEVANT.fullmatch(name)}
        return {
            "format": found.form,
            "env": found.ours.env,
            "lib_dirs": found.ours.lib_dirs,
            "theirs": theirs,
        }

    now = host.observe("env file", file, look=look)
    record = facts.ledger.record(file) or FileRecord(kind="env")
    if now["env"] or now["lib_dirs"]:
        record = structs.replace(record, choices=structs.replace(record.choices, format=now["format"]))
    # A table on a line of the user's is theirs as one in a config is: it must come back after a fault.
    tables = {blas.variable: path for blas in BOTH if (path := now["theirs"].get(blas.variable))}
    return record, tables | now["env"], now["lib_dirs"], _below_our_lines(host, now["theirs"])


def read_env_file(host: Host, file: HostPath, record: FileRecord | None, asked: str | None = None) -> EnvFile:
    """Read an env file.

    One that cannot be read counts as empty: it fails the write, which names the cause.
    """
    try:
        return open_env_file(host, file.read(), record, asked)
    except OSError:
        return open_env_file(host, b"", record, asked)


def open_env_file(host: Host, data: bytes, record: FileRecord | None, asked: str | None = None) -> EnvFile:
    """Parse an env file in the format that we wrote it in, else in the one asked for."""
    usual = record.choices.format if record else asked
    found = _in_format(host, data, usual or Choices().format, record)
    form = None if found.our_text else format_of(data, windows=host.windows)
    return _in_format(host, data, form, record) if form else found


def _in_format(host: Host, data: bytes, form: str, record: FileRecord | None) -> EnvFile:
    """Parse an env file. With no record of them, our folders are ROCm's, in a file that sets nothing else."""
    found = EnvFile(data, form, record.lib_dirs or () if record else (), windows=host.windows)
    if (record and record.lib_dirs) or not found.ours.env or found.theirs.keys() != {host.loader_variable}:
        return found
    entries = found.theirs[host.loader_variable].partition("$")[0].split(host.separator)
    folders = [entry for entry in entries if entry and rocm.has_library(host.path(entry))]
    return EnvFile(data, form, folders, windows=host.windows)


def loaded(host: Host, file: HostPath, record: FileRecord | None) -> dict[str, str | None]:
    """Return what an env file sets in this environment. None is a value that only a shell can work out."""
    found, loader = read_env_file(host, file, record), host.loader_variable
    theirs, ours = found.theirs, found.ours
    env: dict[str, str | None] = {
        name: None if re.search(r"[$`]|^~", value) else value for name, value in theirs.items()
    }
    if ours.lib_dirs or loader in theirs:
        below = _below_our_lines(host, theirs).get(loader, "").split(host.separator)
        env[loader] = host.separator.join(dict.fromkeys(filter(None, [*ours.lib_dirs, *below])))
    return {**env, **ours.env}


def set_aside_by_off(facts: HostFacts) -> dict[str, str]:
    """Return the paths that `--off` has set aside and we did not set, each with its file."""
    return {
        value: name
        for name, record in facts.ledger.files.items()
        for blas in BOTH
        if record.choices.off and (value := record.choices.set_aside.get(blas.variable))
        if value != record.variables.get(blas.variable)
    }


def _below_our_lines(host: Host, theirs: Mapping[str, str]) -> dict[str, str]:
    env, name = {**host.env, **theirs}, host.loader_variable
    if name in theirs:  # such a line usually puts its folders beside those that are there
        itself = rf"\$\{{{name}:\+.?\$\{{?{name}\}}?\}}|\$\{{{name}(:-)?\}}|\$(env:)?{name}\b"
        env[name] = re.sub(itself, lambda _: host.separator + host.env.get(name, ""), theirs[name])
    return env


def _record_before_renaming(host: Host, facts: HostFacts, written: Mapping[str, str]) -> FileRecord:
    """Find the record of a config that is gone, and had just what we last wrote into this one."""

    def is_of_this_config(name: str, record: FileRecord) -> bool:
        ours = variables.OFF if record.choices.off else record.variables
        return bool(ours) and ours.items() <= written.items() and not host.path(name).exists()

    records = facts.ledger.files.items()
    found = [
        record for name, record in records if record.kind == "config" and is_of_this_config(name, record)
    ]
    is_clear = found and all(record.choices == found[0].choices for record in found)
    return found[0] if is_clear else FileRecord(kind="config")
