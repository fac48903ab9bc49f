"""Tell a tuner how the engine will use its table, from `data/workload.yaml`."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from fnmatch import fnmatchcase
from typing import Any

from strata_setup import resources
from strata_setup.blas import ROCBLAS
from strata_setup.catalog.table import Case, Shape


def count_calls(
    cases: Iterable[Case], arch: str, env: Mapping[str, str], has_gfx11_defaults: bool
) -> dict[Case, float]:
    """Return `Job.calls`, for an engine that starts with `env`. Cases of other models are left out."""
    listed = {_parse_shape(shape): int(count) for shape, count in _load("calls")["entries"].items()}
    bypassed = _find_bypassed(arch, env, has_gfx11_defaults)
    calls: dict[Case, float] = defaultdict(float)
    for case in set(cases):
        for shape, count in listed.items():
            # The FP16 route computes the products of both types, and comes after the engine's own kernels.
            if shape[1:] == case.shape[1:] and case.dtype in (shape.dtype, *ROCBLAS.dtypes):
                calls[case] += 0 if shape in bypassed and case.t >= bypassed[shape] else count
    return dict(calls)


def find_fast_paths(arch: str) -> dict[Shape, dict[int, float]]:
    """Return `Job.fast_paths` for a chip."""
    return {
        _parse_shape(shape): {int(solution): float(gain) for solution, gain in gains.items()}
        for shape, gains in _load("fast_paths")["entries"].get(arch, {}).items()
    }


def _find_bypassed(arch: str, env: Mapping[str, str], has_gfx11_defaults: bool) -> dict[Shape, int]:
    """Return the shapes that the engine computes with its own kernels, and from which token count."""
    data = _load("own_kernels")
    by_variable, by_default = data["set_by_variable"], data["set_by_default"]
    is_set_on = (arch in by_variable["chips"] and env.get(by_variable["variable"], "").startswith("1")) or (
        has_gfx11_defaults
        and arch in by_default["chips"]
        and all(env.get(name) != "0" for name in by_default["unless_off"])
    )
    least_text = env.get(data["least_tokens_variable"], "")
    least_tokens = int(least_text[:9]) if least_text.isdecimal() else 0
    return {
        _parse_shape(shape): max(int(entry["least_tokens"]), least_tokens)
        for switch, entry in data["entries"].items()
        if (env[switch].startswith("1") if switch in env else is_set_on)
        and any(fnmatchcase(arch, pattern) for pattern in entry["chips"])
        for shape in entry["shapes"]
    }


def _load(section: str) -> Any:
    return resources.load(resources.DATA, "workload.yaml")[section]


def _parse_shape(text: str) -> Shape:
    dtype, n, k, ldy = text.split()
    return Shape(dtype, int(n), int(k), int(ldy))
