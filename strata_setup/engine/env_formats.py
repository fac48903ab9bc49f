"""Our variables in each format that a consumer reads. A value stays text in every one of them."""

import json
import re
import shlex
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import yaml

from strata_setup.engine.variables import ours_in
from strata_setup.errors import BadInput


class Variables(NamedTuple):
    """What an env file sets."""

    env: Mapping[str, str]
    lib_dirs: Sequence[str]
    windows: bool

    @classmethod
    def among(cls, env: Mapping[str, str], *, windows: bool) -> "Variables":
        """Pick our variables, and the loader's folders, from all that are set."""
        found = cls(ours_in(env), (), windows)
        folders = env.get(found.loader_variable, "").split(found.separator)
        return found._replace(lib_dirs=list(filter(None, folders)))

    @property
    def loader_variable(self) -> str:
        return "PATH" if self.windows else "LD_LIBRARY_PATH"

    @property
    def separator(self) -> str:
        return ";" if self.windows else ":"

    @property
    def flat(self) -> dict[str, str]:
        """All of them by name, the loader's path too."""
        loader_path = {self.loader_variable: self.separator.join(self.lib_dirs)} if self.lib_dirs else {}
        return {**self.env, **loader_path}


def render(form: str, variables: Variables) -> bytes:
    """Return a file that sets just these variables."""
    for name, value in variables.flat.items():
        if form in ("dotenv", "systemd") and not value.isprintable():
            raise BadInput(f"{name} has a character that the {form} format cannot hold", "use --format sh")
    return _RENDERERS[form](variables).encode(errors="surrogateescape")


def _sh(variables: Variables) -> str:
    values = {name: shlex.quote(value) for name, value in variables.flat.items()}
    if (name := variables.loader_variable) in values:  # an empty element would mean the current folder
        values[name] += f'"${{{name}:+{variables.separator}${name}}}"'
    return "".join(f"export {name}={value}\n" for name, value in values.items())


def _dotenv(variables: Variables) -> str:
    def quote(value: str) -> str:
        if "${" in value:
            raise BadInput(
                f"dotenv readers expand the ${{ in {value}, and it has no escape", "use --format sh"
            )
        if re.fullmatch(r"[\w/.:,@%+-]*", value):  # bare, as `docker run --env-file` needs
            return value
        return "'" + re.sub(r"['\\]", r"\\\g<0>", value) + "'"

    return "".join(f"{name}={quote(value)}\n" for name, value in variables.flat.items())


def _systemd(variables: Variables) -> str:
    """Write a drop-in for a unit."""
    escaped = {
        name: re.sub(r'["\\]', r"\\\g<0>", value).replace("%", "%%") for name, value in variables.flat.items()
    }
    return "[Service]\n" + "".join(f'Environment="{name}={value}"\n' for name, value in escaped.items())


def _powershell(variables: Variables) -> str:
    def quote(value: str) -> str:
        """Quote in ASCII: Windows PowerShell reads scripts as ANSI, and curly quotes end a string."""
        units = memoryview(value.replace("'", "''").encode("utf-16-le", "surrogatepass")).cast("H")
        return (
            "'" + "".join(chr(unit) if 32 <= unit < 127 else f"' + [char]{unit} + '" for unit in units) + "'"
        )

    values = {name: quote(value) for name, value in variables.flat.items()}
    if (name := variables.loader_variable) in values:
        values[name] += f" + $(if ($env:{name}) {{ '{variables.separator}' + $env:{name} }})"
    return "".join(f"$env:{name} = {value}\n" for name, value in values.items())


def _yaml(variables: Variables) -> str:
    return yaml.safe_dump(variables.flat, sort_keys=False, width=1 << 20)


_RENDERERS: dict[str, Callable[[Variables], str]] = {
    "sh": _sh,
    "dotenv": _dotenv,
    "systemd": _systemd,
    "powershell": _powershell,
    "json": lambda variables: json.dumps(variables.flat, indent=2) + "\n",
    "yaml": _yaml,
}
