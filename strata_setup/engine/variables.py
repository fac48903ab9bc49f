"""The engine's table variables, and how it reads them."""

from collections.abc import Mapping

from strata_setup.catalog.table import HIPBLASLT, ROCBLAS

PATHS = {HIPBLASLT: "STRATA_HIPBLASLT_TUNING", ROCBLAS: "STRATA_ROCBLAS_TUNING"}
SWITCH = "STRATA_HIPBLASLT_TABLE"  # without a path: use the table in `tuning/` beside the executable
FP16_ROUTE = "STRATA_HIP_PROMPT_F16"  # the only route that rocBLAS tables serve
BY_LIBRARY = {HIPBLASLT: (PATHS[HIPBLASLT], SWITCH), ROCBLAS: (PATHS[ROCBLAS], FP16_ROUTE)}
ALL = (*BY_LIBRARY[HIPBLASLT], *BY_LIBRARY[ROCBLAS])

_ON = ("on", "1", "yes", "true", "force", "enable", "enabled")
_OFF = ("off", "0", "no", "false", "none", "disable", "disabled")


def switch(env: Mapping[str, str]) -> bool | None:
    """None leaves it to the engine's default for the card."""
    value = env.get(SWITCH, "").strip().lower()
    return True if value in _ON else False if value in _OFF else None


def fp16_route(env: Mapping[str, str]) -> bool | None:
    return env[FP16_ROUTE].startswith("1") if FP16_ROUTE in env else None
