"""Over random hosts: no write leaves a card worse off, and all that we say of a card is true.

The judge is `Oracle`, a second account of the engine that shares no code with the package.
For a longer run: NO_HARM_HOSTS=3000 pytest tests/planner/test_no_harm.py
"""

import os
import random
import shlex
import shutil
from pathlib import PurePosixPath
from typing import NamedTuple

import pytest

from tests.conftest import invoke
from tests.planner.support import ENGINES, ODD_ENGINE, TUNING, built_for, kernels
from tests.support.faults import FAULTS, faulty
from tests.support.hosts import CHECKOUT, CONFIG, FP16, LT, RB, STATE, SWITCH

HOSTS = int(os.environ.get("NO_HARM_HOSTS", 25))
ARCHS = {
    "7900xtx": "gfx1100",
    "7800xt": "gfx1101",
    "r9700": "gfx1201",
    "6900xt": "gfx1030",
    "6700xt": "gfx1031",
    "igpu": "gfx1036",
    "780m": "gfx1103",
    "halo": "gfx1151",
}
SKIPPED_BESIDE_OTHERS = ("gfx1036", "gfx1103")
# hipBLASLt as its header and as a table spell it, and rocBLAS. Tables ship for some cards of the first two.
RELEASES = [
    ("1.2.2", "100202", "5.6.0.8d1ae90e"),
    ("1.4.1", "100401", "5.4.0.ad84daa81c"),
    ("1.3.1", "100301", "5.3.0.abc"),
]
UNIT = "/etc/strata.json"  # an env file, which the server is started with
PREFIXES = ["/opt/rocm", "/opt/rocm-7.1.0", "/srv/tarball", "/usr"]


class Fate(NamedTuple):
    """What the engine does on one card."""

    is_tuned: bool
    has_kernels: bool
    survives: bool  # a long prompt, which needs rocBLAS
    is_on_best_route: bool
    table: str | None


class Oracle:
    """Strata's server and engine, from their documented behaviour."""

    def __init__(self, host, configs, archs, built, releases):
        self.host, self.configs, self.archs, self.built, self.releases = host, configs, archs, built, releases
        self.exe = (host / f"{CHECKOUT}/engine/strata").read_text()

    def fates(self, shell):
        unit = self.host.json(UNIT) if (self.host / UNIT).exists() else {}
        return {path: self.start(self.host.json(path), shell | unit) for path in self.configs}

    def start(self, config, inherited):
        env = inherited | config.get("env", {})
        folders = [*config.get("lib_dirs", []), *env.get("LD_LIBRARY_PATH", "").split(":"), "/usr/lib"]
        folder = next((folder for folder in folders if folder in self.releases), None)
        if "gpu" in config:
            used = [self.archs[number] for number in config["gpu"]]
        else:
            used = [arch for arch in self.archs if arch not in SKIPPED_BESIDE_OTHERS] or self.archs
        return {arch: self.fate(arch, env, folder) for arch in used}

    def fate(self, arch, env, folder):
        _, hipblaslt, rocblas = self.releases[folder]
        by_default = "keeps the old route" in self.exe and arch in ("gfx1030", "gfx1031", "gfx1103")
        is_fp16 = env[FP16].startswith("1") if FP16 in env else by_default
        library = "rocblas" if is_fp16 or arch.startswith("gfx103") else "hipblaslt"
        has_kernels = self.has_kernels(folder, library, arch)
        if is_fp16:
            table = self.rocblas_table(arch, rocblas, env)
            wanted = ["STRATA_ROCBLAS_TUNING_V1", arch, rocblas]
        else:
            table = self.hipblaslt_table(arch, hipblaslt, env)
            wanted = ["STRATA_HIPBLASLT_TUNING_V1", arch, hipblaslt]
        is_tuned = self.header(table) == wanted and has_kernels and (not self.built or arch in self.built)
        is_on_best_route = arch == "gfx1103" or is_fp16 == arch.startswith("gfx103")
        return Fate(is_tuned, has_kernels, self.has_kernels(folder, "rocblas", arch), is_on_best_route, table)

    def has_kernels(self, folder, library, arch):
        there = self.host / f"{folder}/{library}/library"
        return not there.exists() or (there / f"TensileLibrary_lazy_{arch}.dat").exists()

    def rocblas_table(self, arch, version, env):
        if "rocBLAS tuning enabled" not in self.exe or not env.get(RB):
            return None
        return f"{env[RB]}/{arch}-rocblas-{version}.txt" if (self.host / env[RB]).is_dir() else env[RB]

    def hipblaslt_table(self, arch, version, env):
        if env.get(LT):  # one file: a list is opened as one name
            return env[LT]
        by_default = arch == "gfx1151" or ("GFX11_DEFAULTS" in self.exe and arch in ("gfx1100", "gfx1101"))
        is_on = {"on": True, "off": False}.get(env.get(SWITCH), by_default)
        return f"{TUNING}/{arch}-hipblaslt-{version}.txt" if SWITCH in self.exe and is_on else None

    def header(self, table):
        if not (table and (self.host / table).is_file()):
            return None
        lines = (self.host / table).read_text().splitlines()
        return next(line.split() for line in lines if line and not line.startswith("#"))


def random_host(host, rng):
    """Fills the host. Returns its oracle, and a shell's variables."""
    cards = rng.choices(list(ARCHS), k=rng.choice([1, 2, 2, 3]))
    archs = [ARCHS[card] for card in cards]
    host.cards(*cards).checkout(rng.choice(ENGINES))
    releases = {f"{prefix}/lib": rng.choice(RELEASES) for prefix in rng.sample(PREFIXES, rng.randint(1, 3))}
    for folder, (hipblaslt, _, rocblas) in releases.items():
        host.rocm(PurePosixPath(folder).parent, hipblaslt, rocblas)
        if rng.random() < 0.3:
            for library in ("hipblaslt", "rocblas"):
                served = [arch for arch in archs if rng.random() < 0.7]
                kernels(host, f"{folder}/{library}/library", "gfx942", *served)
    built = rng.sample(archs, 1) if rng.random() < 0.1 else []
    built_for(host, *built)

    def table(folder, library):
        _, hipblaslt, rocblas = rng.choice(list(releases.values()))
        suited = [arch for arch in archs if arch.startswith("gfx103") == (library == RB)]
        arch = rng.choice(suited if suited and (library == LT or rng.random() < 0.8) else ["gfx1103"])
        return host.table(folder, arch, rocblas if library == RB else hipblaslt, rng.randint(1, 99))

    def variables(chance):
        values = {
            LT: [table("/mine", LT), table("/mine", LT), "/gone.txt", ""],
            RB: [table("/mine", RB), "/mine", "/gone"],
            SWITCH: ["on", "on", "off", "auto"],
            FP16: ["1", "1", "0"],
            "LD_LIBRARY_PATH": list(releases),
        }
        return {name: rng.choice(choices) for name, choices in values.items() if rng.random() < chance}

    for folder in rng.choices([TUNING, TUNING, f"{CHECKOUT}/tools/hip", STATE], k=rng.randint(0, 4)):
        table(folder, LT if folder == TUNING else rng.choice([LT, RB]))
    shell = variables(0.1)
    configs = [CONFIG, f"{CHECKOUT}/strata-other.json"][: rng.choice([1, 1, 2])]
    for path in configs:
        env = variables(0.4)
        finds_rocm = "/usr/lib" in releases or "LD_LIBRARY_PATH" in env | shell
        lib_dirs = rng.sample(list(releases), rng.randint(0 if finds_rocm else 1, len(releases)))
        gpu = rng.sample(range(len(cards)), rng.randint(1, len(cards))) if rng.random() < 0.5 else None
        host.config(path, exe="engine/strata", env=env or None, lib_dirs=lib_dirs or None, gpu=gpu)
    return Oracle(host, configs, archs, built, releases), shell


def losses(before, after):
    """For each card under each config, what it had and has no more."""
    return [
        (path, arch, name)
        for path, cards in before.items()
        for arch, fate in cards.items()
        for name in Fate._fields[:-1]
        if getattr(fate, name) and not getattr(after[path][arch], name)
    ]


def claims(result):
    """For each config, whether each architecture is said to be active."""
    configs = result["configs"]
    return {
        config["path"]: {table["arch"]: table["active"] for table in config["tables"]} for config in configs
    }


def truth(fates):
    return {path: {arch: fate.is_tuned for arch, fate in cards.items()} for path, cards in fates.items()}


def assert_each_command_changes_something(host, result, shell):
    fixes = dict.fromkeys(finding["fix"] or "" for finding in result["findings"])
    for fix in (fix for fix in fixes if fix.startswith("strata-setup ")):
        files, names = host.snapshot(), set(host.root.rglob("*"))
        assert invoke(*shlex.split(fix, comments=True)[1:], env=shell).code == 0, fix
        assert host.snapshot() != files, fix
        for path in sorted(set(host.root.rglob("*")) - names, reverse=True):
            (path.rmdir if path.is_dir() else path.unlink)()
        for path, data in files.items():
            host.put(os.path.relpath(path, host.root), data)


@pytest.mark.parametrize("seed", range(HOSTS))
def test_a_write_does_no_harm_and_check_tells_the_truth(host, seed):
    rng = random.Random(seed)
    oracle, shell = random_host(host, rng)
    output = ["--output", host / UNIT] if len(oracle.configs) == 1 and rng.random() < 0.3 else []

    def checked():
        result = host.run("check", *output, env=shell)
        fates = oracle.fates(shell)
        for path, cards in claims(
            result
        ).items():  # until a write, a card may run another table than the plan's
            assert all(fates[path][arch].is_tuned for arch, is_active in cards.items() if is_active)
        assert result["changes"] or claims(result) == truth(fates)
        assert_each_command_changes_something(host, result, shell)
        return result

    def write(*flags):
        return host.write(*flags, *output, *(["--format", "json"] if output else []), env=shell)

    checked()
    before, written = oracle.fates(shell), write()
    after = oracle.fates(shell)
    assert losses(before, after) == []
    assert claims(written) == truth(after)
    assert write()["written"] == []
    result = checked()
    tables = [table for config in result["configs"] for table in config["tables"]]
    is_done = all(table["active"] or table["state"] in ("off", "not-needed") for table in tables)
    assert result.code == (0 if is_done else 4)

    write("--off")
    still_tuned = [arch for cards in truth(oracle.fates(shell)).values() for arch in cards if cards[arch]]
    assert not still_tuned or "config-beats-output" in checked().codes
    write("--on")
    assert losses(after, oracle.fates(shell)) == []


@pytest.mark.parametrize("seed", range(HOSTS))
def test_nor_does_a_write_that_sees_only_part_of_the_host(host, seed):
    rng = random.Random(f"part {seed}")
    oracle, shell = random_host(host, rng)
    card = rng.randrange(len(oracle.archs))
    flags, mask, is_engine_unknown = rng.choice(
        [
            (["--gpu", card], {}, False),
            (["--gpu", "all"], {}, False),
            ([], {"HIP_VISIBLE_DEVICES": str(card)}, False),  # in this shell, but not in the server's
            ([], {}, True),
        ]
    )
    if is_engine_unknown:
        host.put(f"{CHECKOUT}/engine/strata", ODD_ENGINE)
    before, written = oracle.fates(shell), host.write(*flags, env=shell | mask)
    after = oracle.fates(shell)
    assert losses(before, after) == []
    assert host.write(*flags, env=shell | mask)["written"] == []
    for config in written["configs"]:
        for table in config["tables"]:
            is_said_tuned = table["active"] and not table["uncertain"]
            assert not is_said_tuned or mask or after[config["path"]][table["arch"]].is_tuned


def tables_in_use(oracle, shell):
    """For each card under each config, the text of the table that it runs."""
    found = {}
    for path, cards in oracle.fates(shell).items():
        found[path] = {
            arch: fate.is_tuned and (oracle.host / fate.table).read_text() for arch, fate in cards.items()
        }
    return found


def users_settings(oracle):
    """The variables and folders of the user's that are in each config."""
    configs = {path: oracle.host.json(path) for path in oracle.configs}
    return {
        path: {name: value for name, value in config.get("env", {}).items() if "/mine" in value}
        for path, config in configs.items()
    }


@pytest.mark.parametrize("seed", range(HOSTS))
def test_a_passing_fault_leaves_no_trace(host, seed, tmp_path):
    rng = random.Random(f"fault {seed}")
    oracle, shell = random_host(host, rng)
    is_settled = rng.random() < 0.7
    if is_settled:
        host.write(env=shell)
    shutil.copytree(host.root, tmp_path / "copy")
    host.write(env=shell)
    expected = oracle.fates(shell), tables_in_use(oracle, shell), users_settings(oracle)
    shutil.rmtree(host.root)
    os.rename(tmp_path / "copy", host.root)

    def is_likely_to_count(path):
        return "drm" not in path.parts and "dri" not in path.parts

    files = sorted(path for path in host.root.rglob("*") if path.is_file() and is_likely_to_count(path))
    file, fault, before = rng.choice(files), rng.choice(FAULTS), oracle.fates(shell)
    with faulty(file, fault):
        result = host.write(env=shell)
    assert losses(before, oracle.fates(shell)) == [] or fault != "unreadable"
    for table in (table for config in result["configs"] for table in config["tables"]):
        rests_on_it = file in (
            host / table["path"] if table["path"] else None,
            host / f"{CHECKOUT}/engine/strata",
        )
        assert not (rests_on_it and fault == "unreadable" and table["status"] == "tuned")
    host.write(env=shell)
    assert losses(expected[0], oracle.fates(shell)) == [], (file, fault)
    assert users_settings(oracle) == expected[2], (file, fault)
    # A table that we have never seen is a new arrival, which does not displace one that works.
    is_new_arrival = fault == "absent" and not is_settled and file.suffix == ".txt"
    assert is_new_arrival or tables_in_use(oracle, shell) == expected[1], (file, fault)


@pytest.mark.parametrize("seed", range(HOSTS))
def test_configs_that_are_written_one_at_a_time_harm_no_other(host, seed, tmp_path):
    rng = random.Random(f"turns {seed}")
    oracle, shell = random_host(host, rng)
    oracle.configs = [*oracle.configs, f"{CHECKOUT}/strata-z.json"]
    host.put(oracle.configs[-1], (host / CONFIG).read_text())
    away = f"{CHECKOUT}/strata-container.json"
    host.config(away, exe="/app/engine/strata", cwd="/app", env={LT: "/app/tools/hip/table.txt"})
    untouched, outside = (host / away).read_bytes(), {*tmp_path.rglob("*")} - {*host.root.rglob("*")}
    for _ in range(4):
        path = rng.choice(oracle.configs)
        flags, before = ("--config", host / path), tables_in_use(oracle, shell)
        if rng.random() < 0.5:
            arch, (_, version, _) = rng.choice(oracle.archs), rng.choice(list(oracle.releases.values()))
            host.run(
                "tables use",
                host / host.table("/new", arch, version, rng.randint(100, 999)),
                *flags,
                env=shell,
            )
        host.run("configure", rng.choice(["--write-env"] * 3 + ["--undo"]), *flags, env=shell)
        after = tables_in_use(oracle, shell)
        for other in (other for other in oracle.configs if other != path):
            assert all(after[other][arch] == table for arch, table in before[other].items() if table)
    host.write(env=shell)
    assert (host / away).read_bytes() == untouched
    assert {*tmp_path.rglob("*")} - {*host.root.rglob("*")} == outside


@pytest.mark.parametrize("seed", range(HOSTS))
def test_the_users_lines_in_an_env_file_stay(host, seed):
    rng = random.Random(f"lines {seed}")
    _, shell = random_host(host, rng)
    form, prefix = rng.choice([("sh", "export "), ("dotenv", ""), ("systemd", "Environment=")])
    pool = [
        "API_KEY=k",
        'NAME="two words"',
        "LD_LIBRARY_PATH=/home/me/lib",
        f'{LT}="/mine/gone.txt"',
        f'{SWITCH}="on"',
    ]
    lines = ["[Service]"] * (form == "systemd") + ["# mine", *(prefix + line for line in rng.sample(pool, 3))]
    original = rng.choice(["\n", "\r\n"]).join(lines) + rng.choice(["", "\n"])
    flags = ("--output", host.put("/etc/strata.env", original), "--format", form)
    for more in rng.sample([[], [], ["--off"], ["--on"]], 3):
        assert host.write(*flags, *more, env=shell).code == 0
        assert (host / "etc/strata.env").read_bytes().startswith(original.encode())
        assert host.write(*flags, env=shell)["written"] == []
    for _ in range(3):
        host.run("configure", "--undo", *flags, env=shell)
    assert (host / "etc/strata.env").read_bytes() == original.encode()
