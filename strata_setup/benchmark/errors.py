"""Why a benchmark could not be made."""

from collections.abc import Callable, Mapping, Sequence

from strata_setup.errors import Fix, SetupError

_LONGEST_MESSAGE, _LONGEST_LINE = 800, 300


class BenchFailed(SetupError):
    """The benchmark gave no result. `logs` holds the last lines of each log, by a title."""

    def __init__(self, message: str, fix: Fix | None = None, logs: Mapping[str, Sequence[str]] = {}) -> None:
        super().__init__(message, fix)
        self._logs = logs

    def for_user(self, hide_keys: Callable[[str], str]) -> "BenchFailed":
        """Return this failure with its logs' last lines, and with no key in it.

        The server may have quoted a key, so we hide before we cut.
        """
        parts = [hide_keys(str(self))[:_LONGEST_MESSAGE]]
        for title, lines in self._logs.items():
            if lines:
                parts.append(f"{title}: " + " | ".join(hide_keys(line)[:_LONGEST_LINE] for line in lines))
        return type(self)(". ".join(parts), self.cure)


class BenchRefused(BenchFailed):
    """Measuring now would be unsafe or pointless, so nothing was measured."""

    code = "bench-refused"


class ServerFailed(BenchFailed):
    """The server died, hung or replied oddly."""

    code = "bench-server-failed"


class WrongArm(BenchFailed):
    """The log shows that the engine did not run as we meant it to."""

    code = "bench-wrong-arm"
