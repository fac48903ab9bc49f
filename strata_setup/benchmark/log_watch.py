"""Following the engine's log during an arm: which requests were spoiled, and is it this server's at all?"""

import os
import re
import time
from collections import Counter
from collections.abc import Iterator

from strata_setup.benchmark.errors import ServerFailed
from strata_setup.engine.log import (
    DRAFTER_FLAG,
    DRAFTER_PART,
    EXPERT_SLOTS,
    PAUSE,
    REQUEST,
    SESSION_UP,
    STARTED,
)

TRAILING_SECONDS = 2.5  # by which a request's line may follow its reply
_MAX_LINE, _LOOK_BACK = 1 << 12, 1 << 20


class LogWatch:
    """A reader of a growing log. It numbers our requests from 0, in the order in which they were sent."""

    def __init__(self, path: str | None, *, is_new: bool) -> None:
        """Begin to follow the log of a server that is ready. It may have tried several starts to get there.

        A log that `is_new` is surely this server's, and is read from its beginning.
        """
        self._path, self._is_new = path, is_new
        self._position = 0 if is_new else max(0, _size(path) - _LOOK_BACK)
        self._sent: list[int] = []  # the tokens of each request's prompt
        self._passed = 0  # requests up to the last one whose line has come
        self._logged = 0  # requests whose line has come
        self.pauses: Counter[int] = Counter()  # milliseconds, by the request that they may have hit
        self.engine_version: str | None = None
        self.expert_slots: int | None = None
        self.drafter: list[str] | None = None
        for line in self._new_lines():
            self._read_start_line(line)

    @property
    def tells_of_our_requests(self) -> bool:
        """Whether most of our requests show in it, so that it is this server's log."""
        return self._logged * 2 > len(self._sent)

    def replied(self, prompt_tokens: int) -> int:
        """Note that a request was answered, and return its number."""
        self._sent.append(prompt_tokens)
        self.read()
        return len(self._sent) - 1

    def catch_up(self) -> None:
        """Wait for the last request's line, if this log has such lines, or needs them to prove anything."""
        is_expected = self._logged or (not self._is_new and _size(self._path))
        deadline = time.monotonic() + TRAILING_SECONDS
        self.read()
        while is_expected and self._passed < len(self._sent) and time.monotonic() < deadline:
            time.sleep(0.02)
            self.read()

    def read(self) -> None:
        """Take in the new lines. Raises `ServerFailed` if they show another start."""
        for line in self._new_lines():
            if STARTED in line or re.search(SESSION_UP, line):
                fix = "find out from the engine's log why it ended, and measure again"
                raise ServerFailed("the server had to start its engine again, which spoils the figures", fix)
            if found := re.search(REQUEST, line):
                self._match_request(int(found[1]))
            elif (found := re.search(PAUSE, line)) and found[2] == "during":
                # This line may come before its request's or after, so both neighbours count.
                last = self._passed - 1 if self._logged else len(self._sent) - 2
                self.pauses.update(dict.fromkeys((last, last + 1), int(found[1])))
            else:
                self._read_start_line(line)

    def _read_start_line(self, line: str) -> None:
        if STARTED in line:
            self.drafter = re.findall(DRAFTER_FLAG, line)
        elif found := re.search(DRAFTER_PART, line):
            self.drafter = list(dict.fromkeys([*(self.drafter or ()), found[1]]))
        elif (found := re.search(SESSION_UP, line)) and found[1]:
            self.engine_version = found[1]
        elif found := re.search(EXPERT_SLOTS, line):
            self.expert_slots = int(found[1])

    def _match_request(self, tokens: int) -> None:
        """Match a request's line to one of our requests. A line that fits none is another client's."""
        if tokens in self._sent[self._passed :]:
            self._passed = self._sent.index(tokens, self._passed) + 1
            self._logged += 1

    def _new_lines(self) -> Iterator[str]:
        if not self._path or _size(self._path) <= self._position:
            return
        with open(self._path, "rb") as log:
            log.seek(self._position)
            while (line := log.readline(_MAX_LINE)).endswith(b"\n") or len(line) == _MAX_LINE:
                self._position += len(line)
                yield line.decode(errors="replace")


def last_lines(path: str | None, count: int = 3) -> list[str]:
    """Return a file's last lines, without the engine's command, which may hold a key."""
    if not path or not (size := _size(path)):
        return []
    with open(path, "rb") as log:
        is_cut = log.seek(max(0, size - 4 * _MAX_LINE)) > 0
        lines = log.read(4 * _MAX_LINE).decode(errors="replace").splitlines()[is_cut:]
    return [re.sub(f"(?<={STARTED}).*", " ...", line).strip() for line in lines if line.strip()][-count:]


def _size(path: str | None) -> int:
    """Return a file's size, or 0 for what is no readable file."""
    return os.path.getsize(path) if path and os.path.isfile(path) and os.access(path, os.R_OK) else 0
