"""Made-up hosts: a folder with just the files that strata-setup reads."""

import json
import os
from pathlib import Path

CARDS = {  # gfx_target_version, PCI device id, revision, GiB
    "7900xtx": (110000, 0x744C, "0xc8", 24),
    "7800xt": (110001, 0x747E, "0xc8", 16),
    "r9700": (120001, 0x7551, "0xc0", 32),
    "9060xt": (120000, 0x7590, "0xc0", 16),
    "6900xt": (100300, 0x73BF, "0xc0", 16),
    "6700xt": (100301, 0x73DF, "0xc1", 12),
    "6600": (100302, 0x73FF, "0xc7", 8),
    "igpu": (100306, 0x164E, "0xc1", 1),
    "780m": (110003, 0x15BF, "0xc1", 4),
    "halo": (110501, 0x1586, "0xc1", 96),
}
NODES = "sys/class/kfd/kfd/topology/nodes"
DEBIAN = "lib/x86_64-linux-gnu"
CHECKOUT = "/home/me/Strata"
CONFIG = f"{CHECKOUT}/strata-model.json"
STATE = "/var/lib/strata-setup"
STORE = "/home/me/.local/share/strata"
SECRET = "sk-do-not-print-me"
LT, RB = "STRATA_HIPBLASLT_TUNING", "STRATA_ROCBLAS_TUNING"
SWITCH, FP16 = "STRATA_HIPBLASLT_TABLE", "STRATA_HIP_PROMPT_F16"
OLD_ENGINE = "\0hipBLASLt tuning enabled (\0"
NEW_ENGINE = f"{OLD_ENGINE}rocBLAS tuning enabled (\0{SWITCH}\0"


def table_text(arch="gfx1100", version="100202", solution=7):
    if "." in version:
        return f"# test\nSTRATA_ROCBLAS_TUNING_V1 {arch} {version}\nf16o 640 2560 640 512 {solution}\n"
    return f"# test\nSTRATA_HIPBLASLT_TUNING_V1 {arch} {version}\nf16 640 2560 640 4096 {solution}\n"


class FakeHost:
    def __init__(self, root):
        self.root = Path(root)
        self.root.mkdir(parents=True, exist_ok=True)

    def __truediv__(self, path):
        return self.root / str(path).lstrip("/")

    def put(self, path, content=""):
        file = self / path
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content if isinstance(content, bytes) else content.encode())
        return file

    def link(self, path, target):
        (self / path).parent.mkdir(parents=True, exist_ok=True)
        os.symlink(target, self / path)

    def cards(self, *names):
        self.put(f"{NODES}/0/properties", "cpu_cores_count 16\nsimd_count 0\ngfx_target_version 0\n")
        self.put("dev/kfd")
        for at, name in enumerate(names):
            target, device_id, revision, gib = CARDS[name]
            self.put(
                f"{NODES}/{at + 1}/properties",
                f"simd_count 192\ngfx_target_version {target}\nvendor_id 4098\ndevice_id {device_id}\n"
                f"location_id {(3 + at) << 8}\ndomain 0\n"
                f"drm_render_minor {128 + at}\nunique_id {0xABC0 + at}\n",
            )
            device = f"sys/class/drm/renderD{128 + at}/device"
            self.put(f"{device}/revision", revision + "\n")
            self.put(f"{device}/mem_info_vram_total", f"{gib << 30}\n")
            self.put(f"{device}/mem_info_vram_used", "0\n")
            self.put(f"dev/dri/renderD{128 + at}")
        return self

    def rocm(self, prefix="/opt/rocm", hipblaslt="1.2.2", rocblas="5.2.0.dabb6df2b9", lib="lib"):
        headers = ("hipblaslt/hipblaslt-version.h", "rocblas/internal/rocblas-version.h")
        for kind, version, header in zip(
            ("hipblaslt", "rocblas"), (hipblaslt, rocblas), headers, strict=True
        ):
            if version:
                parts = zip(("MAJOR", "MINOR", "PATCH", "TWEAK"), [*version.split("."), ""], strict=False)
                lines = "".join(f"#define {kind.upper()}_VERSION_{name}   {part}\n" for name, part in parts)
                self.put(f"{prefix}/include/{header}", f"#ifndef {kind.upper()}_VERSION_H\n{lines}#endif\n")
                self.put(f"{prefix}/{lib}/lib{kind}.so.{version.split('.')[0]}")
        return self

    def table(self, folder, arch="gfx1100", version="100202", solution=7, name=None):
        name = name or f"{arch}-{'rocblas' if '.' in version else 'hipblaslt'}-{version.rstrip('.')}.txt"
        self.put(f"{folder}/{name}", table_text(arch, version, solution))
        return f"{folder}/{name}"

    def checkout(self, exe=None, home=CHECKOUT, **keys):
        """A checkout with one run config, which holds `keys`; None leaves a key out."""
        (self / f"{home}/tools/hip").mkdir(parents=True, exist_ok=True)
        if exe:
            self.put(f"{home}/engine/strata", exe)
        return self.config(
            f"{home}/strata-model.json", **{"exe": f"{home}/engine/strata", "cwd": home, **keys}
        )

    def config(self, path, **keys):
        config = {"exe": None, "args": ["--api-key", SECRET], "backend": "hip", "api_key": SECRET, **keys}
        self.put(
            path, json.dumps({key: value for key, value in config.items() if value is not None}, indent=1)
        )
        return self

    def package(self, version="0.1.59", hipblaslt=100500, archs=("gfx1200",), exe=NEW_ENGINE, **keys):
        """The app's store, with one engine package and one config that refers to it. Returns the package."""
        folder = f"{STORE}/components/engine/{version}-linux-x64-hip"
        listed = [
            self.table(f"{folder}/tuning", arch, str(hipblaslt)).removeprefix(folder + "/") for arch in archs
        ]
        manifest = {"version": version, "platform": "linux-x64", "backend": "hip", "entrypoint": "strata"}
        manifest["files"] = [{"path": path} for path in ("strata", *listed)]
        self.put(f"{folder}/engine-component.json", json.dumps(manifest))
        self.put(f"{folder}/BUILD.json", json.dumps({"lib_dirs": ["."], "hipblaslt_version": hipblaslt}))
        self.put(f"{folder}/strata", exe)
        self.put(f"{folder}/libhipblaslt.so.1")
        self.config(f"{STORE}/install/strata-app.json", exe="component:strata-engine", **keys)
        return folder

    def json(self, path=CONFIG):
        return json.loads((self / path).read_text())

    def snapshot(self):
        return {str(path): path.read_bytes() for path in self.root.rglob("*") if path.is_file()}
