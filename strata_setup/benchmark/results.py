"""Two arms' measurements as one result, and that result as JSON."""

from datetime import datetime, timezone
from typing import Any, NamedTuple

import msgspec

from strata_setup.benchmark import sampling
from strata_setup.benchmark.arms import Proof
from strata_setup.engine.log import Start
from strata_setup.state.benchmarks import Benchmark, Conditions, KeptArm, Series


class Measured(NamedTuple):
    series: Series
    proof: Proof
    start: Start | None
    doubt: str | None = None  # why nothing proves which arm it was

    def kept(self, conditions: Conditions) -> KeptArm:
        return KeptArm(
            conditions=conditions,
            measured=datetime.now(timezone.utc).isoformat(timespec="seconds"),
            series=self.series,
            doubt=self.doubt,
            proof=list(self.proof.lines),
            archs=list(self.proof.archs),
        )


def result_of(plain: KeptArm, table: KeptArm) -> Benchmark:
    script = table.series.script
    pairs = zip(script.workloads, plain.series.speeds, table.series.speeds, strict=True)
    rows = [
        sampling.compare(without, with_it, script.runs, workload.tokens)
        for workload, without, with_it in pairs
        if without and with_it
    ]
    return Benchmark(
        conditions=table.conditions,
        measured=max(plain.measured, table.measured),
        prompt=[row for row in rows if row.tokens],
        decode=next((row for row in rows if not row.tokens), None),
        proof=table.proof,
        engine_version=table.series.engine_version,
        model=table.series.model,
        context=table.series.context,
        archs=table.archs,
    )


def result_info(result: Benchmark) -> dict[str, Any]:
    return {"prompt": msgspec.to_builtins(result.prompt), "decode": msgspec.to_builtins(result.decode)}


def arm_info(arm: KeptArm) -> dict[str, Any]:
    series, script = arm.series, arm.series.script
    speeds = [
        {"tokens": workload.tokens, **msgspec.to_builtins(sampling.summary(own, script.runs))}
        for workload, own in zip(script.workloads, series.speeds, strict=True)
        if own
    ]
    return {
        "measured": arm.measured,
        "proven": not arm.doubt,
        "engine_version": series.engine_version,
        "expert_slots": series.expert_slots,
        "discarded": series.discarded,
        "speeds": speeds,
    }
