"""A stand-in for Strata's server and its engine, with each trap that spoils a measurement.

It follows the published flags, routes and log lines, listens on loopback, and ends by itself. The variable
STANDIN holds its knobs as JSON; those under "plain" or "table" hold when it has found no table, or one, and
those under "rows" when its table has that many. Those under "switches" hold where that variable is set, and
there "gain" multiplies the speed.
"""

import argparse
import json
import operator
import os
import random
import re
import signal
import subprocess
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer
from itertools import takewhile
from pathlib import Path
from socketserver import TCPServer

LIFETIME = 90
KNOBS = {
    "root": "",  # of a made-up host, below which the config's paths lie
    "record": os.devnull,  # a JSON line for each start and request
    "packaged": None,  # the table that it finds by itself, unless that is switched off
    "preset": {},  # variables laid over the config's
    "version": None,  # of its library; None: whichever the table has
    "engine": "0.1.60",
    "context": 65536,
    "speed": 1000.0,
    "decode": 80.0,
    "scatter": 0.0,
    "slots": 5282,
    "log": [],  # further lines at the start
    "summary": [],  # lines at a clean stop
    "silent": False,  # it writes no log
    "trailing": 0,  # seconds by which a request's lines follow its reply
    "pause_at": [],  # the numbers of the requests that the driver pauses
    "pause": 9000,  # milliseconds
    "pause_first": True,  # whether that line comes before the request's own
    "always_cached": False,
    "fault": None,  # see `Handler.do_POST`, and "die-loading" or "hang-loading"
    "fault_at": 7,
    "retries": 0,  # starts of the engine that fail before the port opens
    "drafter_fails": False,  # so that it starts the engine again without one
    "times_decoding": True,
    "echo": [],  # variables that it prints as it starts
    "garbles": False,  # its answers
    "slow_starts": [],  # the numbers of the starts that run 15% slower throughout
    "deaf": False,  # to the signals that ask it to stop
    "load": 0,  # seconds
    "health": {},  # further keys of that reply
    "key": None,
    "redirect": None,
} | json.loads(os.environ.get("STANDIN", "{}"))
TEMPLATE = ["<|user|>", "\n", "<|text|>"]


def record(**what):
    with open(KNOBS["record"], "a", encoding="utf-8") as file:
        print(json.dumps(what), file=file)


def on_disk(path):
    below = Path(KNOBS["root"] + str(path))
    return below if KNOBS["root"] and below.parent.exists() and not Path(path).exists() else Path(path)


def tokens_of(text):
    return TEMPLATE + [word[at : at + 6] for word in text.split() for at in range(0, len(word), 6)]


def shared_start(one, other):
    return sum(takewhile(bool, map(operator.eq, one, other)))


class Engine:
    def __init__(self, config):
        self.config = config
        self.env = {**os.environ, **config.get("env", {}), **KNOBS["preset"]}
        self.args = [*config["args"], *config.get("user_args", [])]
        print(*(f"{name}={self.env.get(name)}" for name in KNOBS["echo"]), end="", flush=True)
        self.lines = [line for file in self.table_files() for line in self.load(file)]
        self.is_tuned = any("enabled" in line for line in self.lines)
        KNOBS.update(KNOBS.get("table" if self.is_tuned else "plain", {}))
        for rows, knobs in KNOBS.get("rows", {}).items():
            KNOBS.update(knobs if any(f"({rows} rows" in line for line in self.lines) else {})
        for name, knobs in KNOBS.get("switches", {}).items():
            if name in self.env:
                KNOBS.update(knobs, speed=KNOBS["speed"] * knobs.get("gain", 1))
        if (
            KNOBS["slow_starts"]
            and Path(KNOBS["record"]).read_text().count('{"argv"') in KNOBS["slow_starts"]
        ):
            KNOBS.update(speed=KNOBS["speed"] * 0.85, decode=KNOBS["decode"] * 0.85)
        self.chance = random.Random(self.is_tuned)
        self.requests = 0
        for _ in range(KNOBS["retries"]):
            self.log(self.started, "Hip error: 'no ROCm-capable device is detected'(100)")
        if KNOBS["drafter_fails"]:
            self.log(self.started, "strata generate: session is up", "strata mtp: draft head failed")
            del self.args[self.args.index("--mtp") :]
        self.start()

    @property
    def started(self):
        return f"[strata] 2026-11-21 10:00:00 engine started: strata --serve {' '.join(self.args)}"

    def table_files(self):
        is_off = self.env.get("STRATA_HIPBLASLT_TABLE") == "off"
        named = self.env.get("STRATA_HIPBLASLT_TUNING") or (None if is_off else KNOBS["packaged"])
        for path in map(on_disk, filter(None, [named, self.env.get("STRATA_ROCBLAS_TUNING")])):
            yield from sorted(path.glob("*-rocblas-*.txt")) if path.is_dir() else [path]

    def load(self, file):
        if not file.is_file():
            return ["prefill gemm: cannot open tuning file; using hipBLASEx"]
        header, *rows = (line for line in file.read_text("utf-8").splitlines() if line and line[0] != "#")
        magic, arch, version = header.split()
        if KNOBS["version"] not in (None, version):
            reason = f"hipBLASLt version mismatch: file={version} runtime={KNOBS['version']}"
            return [f"prefill gemm: {reason}; using hipBLASEx"]
        if "ROCBLAS" in magic:
            sizes = f"{len(rows)} rows, {len(rows)} with a solution"
            return [f"prefill gemm: rocBLAS tuning enabled ({sizes}, {arch}, rocBLAS {version})"]
        return 2 * [f"prefill gemm: hipBLASLt tuning enabled ({len(rows)} rows, {arch}, version {version})"]

    def start(self):
        """In a session of its own, and it outlives a server that is killed."""
        self.process = subprocess.Popen(
            [sys.executable, "-S", "-c", f"import time; time.sleep({LIFETIME})", "--serve"],
            start_new_session=True,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
        record(pids=[os.getpid(), self.process.pid])
        self.read, self.warm = [], set()
        self.log(
            self.started,
            *self.lines,
            f"strata generate: expert cache {KNOBS['slots']} slots, 4.34 GiB of VRAM; policy is",
            f"strata generate: session is up (engine {KNOBS['engine']})",
            *KNOBS["log"],
        )

    def stop(self):
        self.process.kill()
        self.process.wait()
        self.log(*KNOBS["summary"])
        args = self.config["args"]
        by_flag = args[args.index("--expert-profile-save") + 1] if "--expert-profile-save" in args else None
        for profile in filter(None, [by_flag, self.config.get("expert_profile_save")]):
            on_disk(profile).write_text("learned from a benchmark")

    def log(self, *lines):
        if not KNOBS["silent"]:
            with open(on_disk(self.config["log"]), "a", encoding="utf-8") as file:
                file.writelines(line + "\n" for line in lines)

    def answer(self, tokens, new_tokens):
        reused = max((shared_start(tokens, other) for other in self.read), default=0)
        reused = len(tokens) - 1 if KNOBS["always_cached"] else min(reused, len(tokens) - 1)
        self.read.append(tokens)
        size, fresh = round(len(tokens) ** 0.25), len(tokens) - reused
        speed = KNOBS["speed"] * self.chance.lognormvariate(0, KNOBS["scatter"])
        speed *= 2 if self.env.get("STRATA_HIP_PROMPT_F16") == "1" else 1
        speed /= 1 if size in self.warm else 2
        speed /= 1 if fresh > 64 else 10
        self.warm.add(size)
        prompt_ms, decode_ms = 1000 * fresh / speed, 1000 * new_tokens / KNOBS["decode"]
        lines = [f"strata serve: prompt {len(tokens)} tokens = {reused} reused + {fresh} read in 1 ms"]
        if self.requests in KNOBS["pause_at"]:
            prompt_ms, decode_ms = prompt_ms + KNOBS["pause"], decode_ms + KNOBS["pause"]
            pause = f"the graphics driver paused the GPU for {KNOBS['pause']} ms during this request"
            lines.insert(0 if KNOBS["pause_first"] else 1, f"strata serve: {pause}")
        if KNOBS["trailing"]:
            threading.Timer(KNOBS["trailing"], self.log, lines).start()
        else:
            self.log(*lines)
        written = min(new_tokens, KNOBS.get("writes", new_tokens))
        timings = {"cache_n": reused, "prompt_n": fresh, "prompt_ms": prompt_ms, "prompt_per_second": None}
        return timings | {
            "predicted_n": written,
            "predicted_ms": decode_ms if KNOBS["times_decoding"] else None,
        }


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.reply(
            200, {"status": "ok", "max_context": KNOBS["context"], "model": "stand-in", **KNOBS["health"]}
        )

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        text, key, engine = request["messages"][0]["content"], self.server.key, self.server.engine
        tokens = tokens_of(text)
        record(text=text, tokens=len(tokens), authorization=self.headers["Authorization"])
        if key and self.headers["Authorization"] != f"Bearer {key}":
            return self.reply(401, {"error": "wrong key"})
        if KNOBS["redirect"]:
            return self.reply(307, {}, Location=KNOBS["redirect"])
        if len(tokens) + request["max_tokens"] > KNOBS["context"]:
            return self.reply(400, {"error": "the prompt is beyond the context"})
        if not engine:
            return self.reply(200, {"choices": []})
        engine.requests += 1
        fault = KNOBS["fault"] if engine.requests == KNOBS["fault_at"] else None
        if fault == "die":
            engine.log("HIP error: out of memory")
            print("Segmentation fault", flush=True)
            os._exit(3)
        if fault == "hang":
            record(hanging=True)
            time.sleep(LIFETIME)
        if fault == "restart":
            engine.process.kill()
            engine.start()
        if isinstance(fault, list):  # a status and a body
            return self.reply(*fault)
        code = re.search(r"secret code is (\d+)", text)
        choices = [{"message": {"content": f"It is {code[1]}." if code and not KNOBS["garbles"] else "!!!!"}}]
        return self.reply(200, {"choices": choices, "timings": engine.answer(tokens, request["max_tokens"])})

    def reply(self, status, body, **headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write((body if isinstance(body, str) else json.dumps(body)).encode())

    def log_message(self, *_):
        pass


class Server(HTTPServer):
    server_bind = TCPServer.server_bind  # its own looks the host's name up


def main():
    parser = argparse.ArgumentParser()
    is_packaged = sys.argv[1] == "serve"
    parser.add_argument("--engine", default="strata" if is_packaged else "mock")
    parser.add_argument("--config", required=True)
    parser.add_argument("--host", choices=["127.0.0.1"], required=True)
    parser.add_argument("--port", type=int, required=True)
    options = parser.parse_args(sys.argv[1 + is_packaged :])
    if os.environ.get("STRATA_API_KEY") == "":
        parser.error("STRATA_API_KEY is empty")
    watchdog = threading.Timer(LIFETIME, os._exit, [9])
    watchdog.daemon = True
    watchdog.start()
    if hasattr(signal, "SIGBREAK"):
        signal.signal(signal.SIGBREAK, signal.default_int_handler)
    for name in ("SIGINT", "SIGTERM", "SIGBREAK") if KNOBS["deaf"] else ():
        signal.signal(getattr(signal, name, signal.SIGINT), signal.SIG_IGN)
    config = json.loads(Path(options.config).read_text("utf-8-sig"))
    record(argv=sys.argv[1:], config=config, env=dict(os.environ), cwd=os.getcwd())
    engine = Engine(config) if options.engine == "strata" and KNOBS["fault"] != "mock" else None
    try:
        if KNOBS["fault"] == "die-loading":
            sys.exit("ModuleNotFoundError: No module named 'jinja2'")
        time.sleep(LIFETIME if KNOBS["fault"] == "hang-loading" else KNOBS["load"])
        server = Server((options.host, options.port), Handler)
        server.engine, server.key = engine, KNOBS["key"] or config.get("api_key")
        server.key = server.key or next(iter(config.get("api_keys", ())), None)
        print(f"ready: http://127.0.0.1:{server.server_address[1]}/v1", flush=True)
        server.serve_forever()
    except KeyboardInterrupt:
        if engine:
            engine.stop()
        record(stopped=True)


if __name__ == "__main__":
    main()
