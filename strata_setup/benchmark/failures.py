"""Why a benchmark could not be made."""

from collections.abc import Callable, Mapping, Sequence

from strata_setup.errors import SetupError
from strata_setup.fixes import Fix

BY_URL = "start the server yourself, and measure it with `strata-setup bench --url URL --arm plain|table`"
_LONGEST_MESSAGE, _LONGEST_LINE = 800, 300


class BenchFailed(SetupError):
    def __init__(self, message: str, fix: Fix | None = None, logs: Mapping[str, Sequence[str]] = {}) -> None:
        """`logs` are the last lines of each, by a title."""
        super().__init__(message, fix)
        self._logs = logs

    def told(self, hide_keys: Callable[[str], str]) -> "BenchFailed":
        """For the user. It may quote the server, which may have quoted a key; so we hide before we cut."""
        parts = [hide_keys(str(self))[:_LONGEST_MESSAGE]]
        for title, lines in self._logs.items():
            if lines:
                parts.append(f"{title}: " + " | ".join(hide_keys(line)[:_LONGEST_LINE] for line in lines))
        return type(self)(". ".join(parts), self.cure)


class Refused(BenchFailed):
    """Nothing was measured."""

    code = "bench-refused"


class ServerFailed(BenchFailed):
    """The server died, hung or replied oddly."""

    code = "bench-server-failed"


class WrongArm(BenchFailed):
    """The log shows that the engine did not run as we meant it to."""

    code = "bench-wrong-arm"
