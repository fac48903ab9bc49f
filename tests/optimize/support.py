"""Engines that know the speed switches, and a measurement that starts no server."""

from msgspec.structs import replace

from benchmarks.optimize_errors import SCATTER, start_of
from strata_setup.engine.switches import NAMES
from tests.support.hosts import NEW_ENGINE

IGPU, RING, GDN, CHUNK = (
    f"STRATA_{name}" for name in ("IGPU_PROMPT_SET", "PREFILL_RING", "GDN_CHUNKED", "GFX11_CHUNK")
)
SWITCHES_ENGINE = NEW_ENGINE + "".join(f"{name}\0" for name in NAMES)
NEWEST_ENGINE = SWITCHES_ENGINE + "matrix-core prompt & MoE switches on by default\0"
IGPU_LINE = "strata: integrated GPU (gfx1151): the matrix-core prompt set is on (1.6x to 2x faster prompts)"
GUARD_LINE = "strata generate: gfx11: prompt chunks stay at 8192: 16384 would lend 900 more cache slots"


class FakeEngine:
    """Measures without scatter.

    An effect is a gain, a gain for each kind of request, "crash" or "garbage".
    """

    def __init__(self, effects, *, slow=(), phrases=(), before_start=lambda number: None):
        self.effects, self.slow, self.phrases, self.before_start = effects, slow, phrases, before_start
        self.started = []

    def __call__(self, trials, to_beat=None):
        self.before_start(len(self.started) + 1)
        self.started.append(trials)
        effects = [self.effects.get(name, 1) for name in trials]
        speeds = [1000.0 * (0.85 if len(self.started) in self.slow else 1)] * len(SCATTER)
        for effect in (effect for effect in effects if not isinstance(effect, str)):
            gains = effect if isinstance(effect, tuple) else (effect, effect, effect, 1)
            speeds = [speed * gain for speed, gain in zip(speeds, gains, strict=True)]
        start = start_of(trials, [5 * [speed] for speed in speeds])
        if "crash" in effects:
            return replace(start, result=None, failure="the server died")
        return replace(start, recalled="garbage" not in effects, phrases=list(self.phrases))

    def start_with(self, launcher, target, wanted, bundles, request, earlier):
        start = self(wanted.trials)
        result = start.result and replace(
            start.result, conditions=target.conditions, archs=list(target.served)
        )
        if result:
            result = replace(result, measured="2026-12-01T10:00:00+00:00")
        return replace(start, result=result, is_recheck=wanted.is_recheck)


def interrupt_at(last):
    def before_start(number):
        if number == last:
            raise KeyboardInterrupt

    return before_start


def trials(result):
    return [(trial["name"], trial.get("verdict")) for trial in result["optimize"]["trials"]]


def names(result):
    return [trial["name"] for trial in result["optimize"]["trials"]]
