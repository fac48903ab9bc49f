"""Where the list of GPUs comes from: KFD on Linux; HIP itself on Windows and under WSL2, which lack it."""

from collections.abc import Iterator, Mapping, Sequence

from strata_setup.host import adapters, hardware, kfd, listings
from strata_setup.host.hardware import Gpu, Inventory, Obstacle
from strata_setup.host.machine import Host
from strata_setup.host.paths import HostPath
from strata_setup.host.probes import ask_library, ask_program
from strata_setup.host.visibility import MASKS


def list_gpus(
    host: Host, env: Mapping[str, str], hip: HostPath | None, folders: Sequence[HostPath]
) -> Inventory:
    """`hip` is the runtime that the engine loads, and `folders` may hold a program that lists devices."""
    if not host.windows and (host.path(kfd.NODES).is_dir() or not host.path("/dev/dxg").exists()):
        return kfd.read_topology(host)
    unmasked = {name: value for name, value in env.items() if name not in MASKS}
    failures = []
    for source, gpus, error in _listings(host, unmasked, hip, folders):
        if gpus:
            return Inventory(tuple(gpus), source)
        failures.append(f"{source}: {error or 'no device'}")
    tried = "; ".join(failures) or "there is no HIP runtime to ask"
    if not host.windows:
        return Inventory(obstacles=(Obstacle("wsl-no-gpu", detail=tried),))
    present = sorted(_adapters(host), key=lambda gpu: not gpu.integrated)  # as HIP usually has them
    obstacle = Obstacle("hip-order-unknown" if present else "no-driver", detail=tried)
    return Inventory(tuple(present), "adapters", (obstacle,))


def main_archs(host: Host) -> list[str]:
    """Of the discrete cards, else of all, as far as they are known before there is a HIP to ask."""
    gpus = _adapters(host) if host.windows else kfd.read_topology(host).gpus
    discrete = [gpu for gpu in gpus if not gpu.integrated and not gpu.legacy]
    return list(dict.fromkeys(gpu.arch for gpu in discrete or gpus if gpu.arch))


def _adapters(host: Host) -> list[Gpu]:
    present = host.probe("adapters", adapters.present_adapters) or ()
    return list(filter(None, (adapters.adapter_gpu(*each) for each in present)))


def _listings(
    host: Host, env: Mapping[str, str], hip: HostPath | None, folders: Sequence[HostPath]
) -> Iterator[tuple[str, list[Gpu], str | None]]:
    """Each way to ask HIP, best first. A later one runs only if the caller goes on."""
    if program := host.program("strata-device", folders):
        answer = ask_program(host, program, ["--list-devices"], env)
        yield "strata-device", listings.parse_strata_device(answer.value or ""), answer.error
    if hip:
        answer = ask_library(host, "amdhip64", hip, env)
        gpus = [
            listings.listed_gpu(arch, name, memory, hardware.pci_address(domain, location))
            for arch, name, memory, domain, location in answer.value or ()
        ]
        yield "hip", gpus, answer.error
    name = "hipInfo" if host.windows else "rocminfo"
    if program := host.program(name, [*folders, *host.search_path(env.get("PATH", ""))]):
        answer = ask_program(host, program, [], env)
        parse = listings.parse_hipinfo if host.windows else listings.parse_rocminfo
        yield name, parse(answer.value or ""), answer.error
