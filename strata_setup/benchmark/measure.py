"""One arm's requests, to a server that is ready."""

import random
from collections.abc import Callable, Sequence
from typing import NamedTuple

from strata_setup.benchmark import prose, sampling
from strata_setup.benchmark.client import Client, Health, Timings
from strata_setup.benchmark.failures import ServerFailed
from strata_setup.benchmark.log_watch import LogWatch
from strata_setup.state.benchmarks import Script, Series, Workload

LEAST_TOKENS = 128  # the engine reads up to 64 without the batched products that a table serves
REPLY_SECONDS, SLOWEST_SPEED = 120.0, 40  # a request may take this long, and as many tokens a second
_CALIBRATION_WORDS = (100, 2000)
_DECODE = Workload(tokens=None, words=60)
_DECODED_TOKENS, _FEWEST_DECODED = 128, 8
_FILL = 0.98  # of a size, so that no prompt spills a few tokens into a further chunk
_SHARED_TOKENS = 32  # every prompt begins with the chat template's words, which the cache may well reuse
_HARMLESS_PAUSE = 0.01  # of a request's time
_TRIES = 3


class Order(NamedTuple):
    """What the first arm is to measure. The second repeats the first."""

    sizes: Sequence[int]
    runs: int


class _Taken(NamedTuple):
    request: int
    tokens: int
    milliseconds: float


def label(tokens: int | None) -> str:
    if tokens is None:
        return "Decode"
    return str(tokens) if tokens % 1024 else f"{tokens // 1024}K"


class Meter:
    def __init__(
        self, client: Client, health: Health, log: LogWatch, progress: Callable[[str], None]
    ) -> None:
        self._client, self._health, self._log, self._progress = client, health, log, progress
        self._salt = ""  # changes every tag, once the cache has shown that it knows ours

    def measure(self, wanted: Order | Series, check_arm: Callable[[], object]) -> Series:
        """`check_arm` is called after the first prompts, by when the engine must have loaded its tables."""
        script = wanted.script if isinstance(wanted, Series) else self._script(wanted)
        others = wanted.speeds if isinstance(wanted, Series) else [[] for _ in script.workloads]
        for workload in script.workloads:  # the first prompt of each size can run at half speed
            self._progress(f"{label(workload.tokens)}, warming up")
            self._send(script, workload, -1)
        check_arm()
        taken: list[list[_Taken]] = [[] for _ in script.workloads]
        while self._round(script, taken, others):
            pass
        speeds = list(map(self._speeds, taken))
        return Series(
            script=script,
            speeds=[each if len(each) >= script.runs else [] for each in speeds],
            model=self._health.model,
            context=self._health.max_context,
            engine_version=self._log.engine_version,
            expert_slots=self._log.expert_slots,
            discarded=sum(self._was_paused(each) for series in taken for each in series),
        )

    def _round(self, script: Script, taken: list[list[_Taken]], others: Sequence[Sequence[float]]) -> bool:
        """Send one request of each kind that needs one. Returns whether there was any."""

        def lacking() -> list[int]:
            return [at for at, own in enumerate(taken) if self._needs_more(script, at, own, others[at])]

        if not lacking():
            self._log.catch_up()  # it may yet tell of a pause
        kinds = lacking()
        for at in kinds:
            workload, number = script.workloads[at], len(taken[at])
            self._progress(f"{label(workload.tokens)}, request {number + 1}")
            taken[at].append(self._send(script, workload, number))
        return bool(kinds)

    def _needs_more(self, script: Script, at: int, taken: Sequence[_Taken], other: Sequence[float]) -> bool:
        speeds = self._speeds(taken)
        if len(taken) - len(speeds) <= 3 * len(speeds) + 2 * _TRIES:
            return sampling.needs_more(speeds, script.runs, other)
        if script.workloads[at].tokens is None:  # as when the model has nothing to say; prompts still count
            return False
        fix = "free some RAM, close what else uses the card, and measure again"
        raise ServerFailed("the graphics driver pauses the GPU during most requests, which spoils them", fix)

    def _speeds(self, taken: Sequence[_Taken]) -> list[float]:
        good = (each for each in taken if each.tokens >= _FEWEST_DECODED and each.milliseconds)
        return [1000 * each.tokens / each.milliseconds for each in good if not self._was_paused(each)]

    def _was_paused(self, taken: _Taken) -> bool:
        return self._log.pauses[taken.request] > _HARMLESS_PAUSE * taken.milliseconds

    def _script(self, order: Order) -> Script:
        """The server has no route that counts tokens, so two prompts show how many a word makes."""
        seed, context = random.randrange(10**9), self._health.max_context
        room = int(context * 0.95) - _SHARED_TOKENS if context else max(order.sizes)
        if room < 2 * LEAST_TOKENS and context:
            raise ServerFailed(f"the server's context of {context} tokens is too small to measure in")
        self._progress("counting tokens")
        few, many = (min(words, room * words // 5000) if context else words for words in _CALIBRATION_WORDS)
        short, long = (self._chat(f"{seed} {words}", words, 1)[1].prompt_tokens for words in (few, many))
        per_word = (long - short) / (many - few)
        if not 0.3 < per_word < 10:
            raise ServerFailed(f"the server counted {short} tokens in {few} words, and {long} in {many}")
        sizes = sorted(
            {size if size <= room else room // LEAST_TOKENS * LEAST_TOKENS for size in order.sizes}
        )
        prompts = [Workload(size, max(1, round(many + (size * _FILL - long) / per_word))) for size in sizes]
        return Script(seed=seed, runs=order.runs, asked=list(order.sizes), workloads=[*prompts, _DECODE])

    def _send(self, script: Script, workload: Workload, number: int) -> _Taken:
        name = f"{script.seed} {workload.tokens} {number}"
        if workload.tokens is None:
            request, timings = self._chat(name, workload.words, _DECODED_TOKENS)
            return _Taken(request, timings.predicted_n, timings.predicted_ms)
        for _ in range(_TRIES):
            request, timings = self._chat(name, workload.words, 1)
            if timings.cache_n > max(_SHARED_TOKENS, timings.prompt_tokens / 20):
                self._salt = str(random.random())
            elif timings.prompt_ms and timings.prompt_n > workload.tokens / 2:
                return _Taken(request, timings.prompt_n, timings.prompt_ms)
            else:
                read = f"{timings.prompt_n} tokens in {timings.prompt_ms:g} ms"
                raise ServerFailed(f"of a prompt of about {workload.tokens} tokens, the server read {read}")
        reused = f"{timings.cache_n} of {timings.prompt_tokens} tokens"
        raise ServerFailed(
            f"the engine takes even new prompts from its cache ({reused}), so they show no speed"
        )

    def _chat(self, name: str, words: int, new_tokens: int) -> tuple[int, Timings]:
        """The same name gives the same text. Returns the request's number too."""
        tag = random.Random(f"tag {name} {self._salt}").randrange(10**11, 10**12)
        seconds = REPLY_SECONDS + 1.5 * words / SLOWEST_SPEED
        timings = self._client.chat(
            self._health.model, prose.prompt(f"{tag}.", name, words), new_tokens, seconds
        )
        return self._log.replied(timings.prompt_tokens), timings
