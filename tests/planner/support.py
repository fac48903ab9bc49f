"""Engines of each generation, kernel folders, log lines, and ways to read a result."""

import json

from tests.support.hosts import CHECKOUT, FP16, NEW_ENGINE, NODES, OLD_ENGINE

SWITCH_ENGINE = f"{NEW_ENGINE}{FP16}\0"  # both loaders and `tuning/`; the FP16 route only on request
CURRENT_ENGINE = f"{SWITCH_ENGINE}{FP16}=0 keeps the old route\0"
NEWEST_ENGINE = f"{CURRENT_ENGINE}STRATA_HIPBLASLT_TUNING_V2\0STRATA_GFX11_DEFAULTS\0"
ODD_ENGINE = "#!/bin/sh\nexec the-real-one\n"
ENGINES = (OLD_ENGINE, SWITCH_ENGINE, CURRENT_ENGINE, NEWEST_ENGINE)

ROCBLAS = "5.6.0.8d1ae90e"  # a table for gfx1030 ships for it
LIB = ["/opt/rocm/lib"]
TUNING = f"{CHECKOUT}/engine/tuning"
_ONE_ROW = "was made for only 1 of"  # as most made-up tables are
START = "[strata] 2026-01-01 10:00:00 engine started: strata\n"


def kernels(host, folder, *archs):
    for arch in archs:
        host.put(f"{folder}/TensileLibrary_lazy_{arch}.dat")


def built_for(host, *archs):
    host.put(f"{CHECKOUT}/engine/BUILD.json", json.dumps({"source": "local-hip", "archs": archs}))


def as_chip(host, position, target, more=""):
    """Makes one of the host's cards another chip."""
    file = host / f"{NODES}/{position + 1}/properties"
    file.write_text(f"{file.read_text()}gfx_target_version {target}\n{more}")


def gemm(*messages):
    return "".join(f"prefill gemm: {message}\n" for message in messages)


def enabled(rows, arch="gfx1100", version="100202"):
    if "." in version:
        return gemm(
            f"rocBLAS tuning enabled ({rows} rows, {rows} with a solution, {arch}, rocBLAS {version})"
        )
    return gemm(f"hipBLASLt tuning enabled ({rows} rows, {arch}, version {version})")


def loads_all(result):
    """The lines of a start that loads each table of a result."""
    versions = {name: str(library["version"]) for name, library in result["libraries"].items()}
    return "".join(
        enabled(table["rows"], table["arch"], versions[table["library"]]) for table in result["tables"]
    )


def with_log(host, log, *arguments, **keywords):
    data = log if isinstance(log, bytes) else log.encode()
    return host.run("check", "--log", "-", *arguments, stdin=data, **keywords)


def column(result, key):
    return [table[key] for table in result["tables"]]


def shown(result):
    """The findings that a result in words has on the screen."""
    labels = ("error:", "warning:", "note:")
    lines = (line.strip() for line in result.out.splitlines())
    return [line for line in lines if line.startswith(labels) and _ONE_ROW not in line]


def words(result):
    """The word of each verdict in words."""
    return [line[2:12].strip() for line in result.out.splitlines() if line[12:].startswith("GPU ")]


def by_config(result):
    """The status of each config's first card."""
    return [config["tables"][0]["status"] for config in result["configs"]]
