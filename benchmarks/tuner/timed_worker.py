"""The tuner's worker, with a clock on each of its activities. `profiler` runs it, and reads the times."""

import json
import sys
import time
from collections import defaultdict
from pathlib import Path
from typing import Any

from strata_setup.tuner.builtin import gates, timing, worker
from strata_setup.tuner.builtin.gates import ReferenceOutput
from strata_setup.tuner.builtin.hip import HipDevice

LAUNCHING, LOADING = "launch calls", "launch calls in which the library loads a kernel"
LOADING_SECONDS = 1e-3  # any other launch call takes some microseconds

seconds: dict[str, float] = defaultdict(float)


def clock(owner: object, name: str, activity: str) -> None:
    """Count a function's time towards an activity, less what other clocks count meanwhile."""
    function = getattr(owner, name)

    def clocked(*arguments: Any) -> Any:
        counted, start = sum(seconds.values()), time.monotonic()
        try:
            return function(*arguments)
        finally:
            spent = time.monotonic() - start - (sum(seconds.values()) - counted)
            loaded = activity == LAUNCHING and spent > LOADING_SECONDS
            seconds[LOADING if loaded else activity] += spent

    setattr(owner, name, clocked)


def main() -> None:
    clock(worker, "_open", "starting the runtime and the libraries")
    clock(gates, "queue", LAUNCHING)
    clock(timing, "queue", LAUNCHING)
    clock(HipDevice, "time", "waiting for the card")
    clock(HipDevice, "wait", "waiting for the card")
    clock(ReferenceOutput, "__init__", "copying and comparing outputs")
    clock(ReferenceOutput, "errors", "copying and comparing outputs")
    clock(worker, "main", "all else")
    start = time.monotonic()
    worker.main()
    Path(sys.argv[1]).write_text(json.dumps({"start": start, "seconds": seconds, "end": time.monotonic()}))


if __name__ == "__main__":
    main()
