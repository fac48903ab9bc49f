"""The engine's table variables, and how it reads them."""

from collections.abc import Mapping

from strata_setup.blas import HIPBLASLT, ROCBLAS

SWITCH = "STRATA_HIPBLASLT_TABLE"  # without a path: use the table in `tuning/` beside the executable
FP16_ROUTE = "STRATA_HIP_PROMPT_F16"  # the only route that rocBLAS tables serve; it bypasses hipBLASLt
GFX11_DEFAULTS = "STRATA_GFX11_DEFAULTS"
COMMUNITY = "STRATA_AMD_COMMUNITY_TUNING"  # 0 refuses any table for the builds that users' tables came for
OURS = (HIPBLASLT.variable, SWITCH, ROCBLAS.variable, FP16_ROUTE)  # all that we write for tables
OFF = {HIPBLASLT.variable: "", SWITCH: "off", ROCBLAS.variable: ""}  # empty, to silence a shell or a unit too

_ON = ("on", "1", "yes", "true", "force", "enable", "enabled")
_OFF = ("off", "0", "no", "false", "none", "disable", "disabled")


def switch(env: Mapping[str, str]) -> bool | None:
    """Read the table switch. None leaves it to the engine's default for the card."""
    value = env.get(SWITCH, "").strip().lower()
    return value in _ON if value in (*_ON, *_OFF) else None


def fp16_route(env: Mapping[str, str]) -> bool | None:
    """Read the FP16 route's variable. None leaves it to the engine's default for the card."""
    return env[FP16_ROUTE].startswith("1") if FP16_ROUTE in env else None


def is_engines(name: str) -> bool:
    """Tell whether the engine, a library or the loader may read a variable."""
    prefixes = ("STRATA_", "HIP", "HSA_", "ROC", "AMD_", "GPU_", "CUDA_", "TENSILE_", "OMP_", "LD_")
    return name.startswith(prefixes) and not name.startswith("STRATA_SETUP_")


def ours_in(env: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in env.items() if name in OURS}
