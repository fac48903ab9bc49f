"""A stand-in with the command line and output of tune_hipblaslt and tune_rocblas. FAKE_TUNER steers it.

It is a JSON object: arch, version, file_version, slow (values of N), empty (values of N, or "all"),
die_after, stall_after, flood, mute, bf16 and f16 (the id to find), calls (a file with a line for each run).
"""

import argparse
import json
import os
import sys
import time

parser = argparse.ArgumentParser()
parser.add_argument("--case", action="append")
parser.add_argument("--tuning-out")
parser.add_argument("--min-gain")
arguments = parser.parse_args()
knobs = json.loads(os.environ.get("FAKE_TUNER", "{}"))
cases = [case.split(",") for case in arguments.case]
rocblas = len(cases[0]) == 4
library = "rocblas" if rocblas else "hipblaslt"
arch = knobs.get("arch", "gfx1030" if rocblas else "gfx1100")
version = knobs.get("version", "5.1.0." if rocblas else "100301")
say = (lambda text: None) if knobs.get("mute") else print  # like the real ones, it never flushes

with open(knobs["calls"], "a") as calls:
    seen = {name: os.environ.get(name) for name in ("HIP_VISIBLE_DEVICES", "LD_LIBRARY_PATH")}
    print(json.dumps({"cases": arguments.case, "pid": os.getpid(), **seen}), file=calls)
say(f"meta device_arch={arch} {library}_version={version}")
while knobs.get("flood"):
    print("x" * 60000)

rows = []
for done, (*dtype, t, n, k, ldy) in enumerate(cases):
    if done == knobs.get("die_after"):
        print("HIP tuner.cpp:1: hipMalloc: out of memory", file=sys.stderr)
        os._exit(2)
    if done == knobs.get("stall_after"):
        time.sleep(120)
    shape, slow = (
        f"T={t} N={n} K={k} ldy={ldy}",
        knobs.get("slow") == "all" or int(n) in knobs.get("slow", ()),
    )
    empty = knobs.get("empty") == "all" or int(n) in knobs.get("empty", ())
    best = 2.5 if slow else 1.0
    if rocblas:
        say(f"case {shape} default_ms=2.0 default_padding_writes=0")
        if empty:
            say(f"no_solutions {shape}")
        elif slow:
            say(f"keep_default {shape} (9 solutions; best {best} ms vs default 2.0)")
            rows.append(f"f16o {n} {k} {ldy} {t} default   # 2 ms")
        else:
            say(f"best {shape} solution=-77 ms={best} default_ms=2.0 gain=2.00")
            rows.append(f"f16o {n} {k} {ldy} {t} -77   # 2 ms -> 1 ms")
        continue
    shape = f"dtype={dtype[0]} {shape}"
    say(f"case {shape} baseline=hipblasGemmEx mean_ms=2.0")
    say(f"lt_unsupported {shape} heuristic_index=0 status=NOT_SUPPORTED(7)")
    if empty:
        say(f"lt_reject {shape} heuristic_index=1 reason=accuracy_gate")
        continue
    solution = knobs.get(dtype[0], 77)
    names = f"solution_id={solution} solution=Cijk_solution kernel=Cijk_test"
    say(f"lt {shape} heuristic_index=1 {names} mean_ms={best}")
    say(f"lt_best {shape} {names} mean_ms={best} speedup_vs_blas={2 / best}x")
    fields = {"dtype": dtype[0], "T": int(t), "N": int(n), "K": int(k), "ldy": int(ldy)}
    say(
        "best_json="
        + json.dumps({**fields, "solution_id": solution, "mean_ms": best, "kernel_name": "Cijk_test"})
    )
    rows.append(f"{dtype[0]} {n} {k} {ldy} {t} {solution}")

header = f"STRATA_{library.upper()}_TUNING_V1 {arch} {knobs.get('file_version', version)}"
with open(arguments.tuning_out, "w") as output:
    print("# from the stand-in", header, *rows, sep="\n", file=output)
