"""Timing one arm's requests, on a server that is ready."""

import random
import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

from strata_setup.benchmark import prose, statistics
from strata_setup.benchmark.client import Client, Health, Timings
from strata_setup.benchmark.errors import ServerFailed
from strata_setup.benchmark.log_watch import LogWatch
from strata_setup.benchmark.messages import label
from strata_setup.benchmark.request import LEAST_TOKENS, BenchRequest
from strata_setup.state.results import Script, Series, Workload

REPLY_SECONDS, SLOWEST_SPEED = 120.0, 40  # a request may take this long, and as many tokens a second
_CALIBRATION_WORDS = (100, 2000)
_DECODE = Workload(tokens=None, words=60)
_DECODED_TOKENS, _FEWEST_DECODED = 128, 8
_ANSWER_TOKENS = 32
_FILL = 0.98  # of a size, so that no prompt spills a few tokens into a further chunk
_SHARED_TOKENS = 32  # every prompt begins with the chat template's words, which the cache may well reuse
_HARMLESS_PAUSE = 0.01  # of a request's time
_TRIES = 3


class _TimedRequest(NamedTuple):
    """A request that the engine has timed."""

    number: int  # as the log watcher counts
    tokens: int
    milliseconds: float


class Meter:
    """A sender of timed requests, which goes on until every figure is steady."""

    def __init__(
        self, client: Client, health: Health, log: LogWatch, progress: Callable[[str], None]
    ) -> None:
        self._client, self._health, self._log, self._progress = client, health, log, progress
        self._salt = ""  # changes every tag, once the cache has shown that it knows ours

    def measure(
        self, request: BenchRequest, other_arm: Series | None, check_arm: Callable[[], object]
    ) -> Series:
        """Time what the request asks for, or repeat the prompts of the arm that went before.

        `check_arm` is called after the first prompts, by when the engine must have loaded its tables.
        """
        script = other_arm.script if other_arm else self._script(request)
        others = other_arm.speeds if other_arm else [[] for _ in script.workloads]
        for workload in script.workloads:  # the first prompt of each size can run at half speed
            self._progress(f"{label(workload.tokens)}, warming up")
            self._send(script, workload, -1)
        check_arm()
        timed: list[list[_TimedRequest]] = [[] for _ in script.workloads]
        while self._round(script, timed, others):
            pass
        speeds = list(map(self._speeds, timed))
        return Series(
            script=script,
            speeds=[own if len(own) >= script.runs else [] for own in speeds],
            model=self._health.model,
            context=self._health.max_context,
            engine_version=self._log.engine_version,
            expert_slots=self._log.expert_slots,
            drafter=self._log.drafter,
            discarded=sum(self._was_paused(sent) for own in timed for sent in own),
        )

    def recalls_a_code(self, script: Script) -> bool:
        """Tell whether the model can repeat a code from the longest prompt.

        That catches only gross faults.
        """
        self._progress("checking an answer")
        chance, words = random.Random(f"code {script.seed}"), max(kind.words for kind in script.workloads)
        tag, code = chance.randrange(10**11, 10**12), str(chance.randrange(10**5, 10**6))
        text = prose.prompt_with_code(f"{tag}.", str(script.seed), words, code)
        *_, answer = self._ask(text, words, _ANSWER_TOKENS)
        return code in re.sub(r"[\s,.-]", "", answer)

    def _round(
        self, script: Script, timed: list[list[_TimedRequest]], others: Sequence[Sequence[float]]
    ) -> bool:
        """Send one request of each kind that needs one, and return whether there was any."""

        def lacking() -> list[int]:
            return [at for at, own in enumerate(timed) if self._needs_more(script, at, own, others[at])]

        if not lacking():
            self._log.catch_up()  # it may yet tell of a pause
        kinds = lacking()
        for at in kinds:
            workload, number = script.workloads[at], len(timed[at])
            self._progress(f"{label(workload.tokens)}, request {number + 1}")
            timed[at].append(self._send(script, workload, number))
        return bool(kinds)

    def _needs_more(
        self, script: Script, at: int, timed: Sequence[_TimedRequest], other: Sequence[float]
    ) -> bool:
        speeds = self._speeds(timed)
        if len(timed) - len(speeds) <= 3 * len(speeds) + 2 * _TRIES:
            return statistics.needs_more(speeds, script.runs, other)
        if script.workloads[at].tokens is None:  # as when the model has nothing to say; prompts still count
            return False
        fix = "free some RAM, close what else uses the card, and measure again"
        raise ServerFailed("the graphics driver pauses the GPU during most requests, which spoils them", fix)

    def _speeds(self, timed: Sequence[_TimedRequest]) -> list[float]:
        good = (sent for sent in timed if sent.tokens >= _FEWEST_DECODED and sent.milliseconds)
        return [1000 * sent.tokens / sent.milliseconds for sent in good if not self._was_paused(sent)]

    def _was_paused(self, timed: _TimedRequest) -> bool:
        return self._log.pauses[timed.number] > _HARMLESS_PAUSE * timed.milliseconds

    def _script(self, request: BenchRequest) -> Script:
        """Decide which prompts to send. No route counts tokens, so two prompts show how many a word makes."""
        seed, context = random.randrange(10**9), self._health.max_context
        room = int(context * 0.95) - _SHARED_TOKENS if context else max(request.tokens)
        if room < 2 * LEAST_TOKENS and context:
            raise ServerFailed(f"the server's context of {context} tokens is too small to measure in")
        self._progress("counting tokens")
        few, many = (min(words, room * words // 5000) if context else words for words in _CALIBRATION_WORDS)
        short, long = (self._chat(f"{seed} {words}", words, 1)[1].prompt_tokens for words in (few, many))
        per_word = (long - short) / (many - few)
        if not 0.3 < per_word < 10:
            raise ServerFailed(f"the server counted {short} tokens in {few} words, and {long} in {many}")
        sizes = sorted(
            {size if size <= room else room // LEAST_TOKENS * LEAST_TOKENS for size in request.tokens}
        )
        prompts = [Workload(size, max(1, round(many + (size * _FILL - long) / per_word))) for size in sizes]
        return Script(
            seed=seed, runs=request.samples, asked=list(request.tokens), workloads=[*prompts, _DECODE]
        )

    def _send(self, script: Script, workload: Workload, number: int) -> _TimedRequest:
        """Send one request of a kind, and send a prompt again if the engine took it from its cache."""
        name = f"{script.seed} {workload.tokens} {number}"
        if workload.tokens is None:
            request, timings = self._chat(name, workload.words, _DECODED_TOKENS)
            return _TimedRequest(request, timings.predicted_n or 0, timings.predicted_ms or 0)
        for _ in range(_TRIES):
            request, timings = self._chat(name, workload.words, 1)
            if timings.cache_n > max(_SHARED_TOKENS, timings.prompt_tokens / 20):
                self._salt = str(random.random())
            elif timings.prompt_ms and timings.prompt_n > workload.tokens / 2:
                return _TimedRequest(request, timings.prompt_n, timings.prompt_ms)
            else:
                read = f"{timings.prompt_n} tokens in {timings.prompt_ms:g} ms"
                raise ServerFailed(f"of a prompt of about {workload.tokens} tokens, the server read {read}")
        reused = f"{timings.cache_n} of {timings.prompt_tokens} tokens"
        raise ServerFailed(
            f"the engine takes even new prompts from its cache ({reused}), so they show no speed"
        )

    def _chat(self, name: str, words: int, new_tokens: int) -> tuple[int, Timings]:
        """Send the text that a name stands for, and return the request's number and its timings."""
        tag = random.Random(f"tag {name} {self._salt}").randrange(10**11, 10**12)
        request, timings, _ = self._ask(prose.prompt(f"{tag}.", name, words), words, new_tokens)
        return request, timings

    def _ask(self, text: str, words: int, new_tokens: int) -> tuple[int, Timings, str]:
        seconds = REPLY_SECONDS + 1.5 * words / SLOWEST_SPEED
        timings, answer = self._client.chat(self._health.model, text, new_tokens, seconds)
        return self._log.replied(timings.prompt_tokens), timings, answer
