"""Which GPUs there are, as HIP will number and name them for the engine, and which of them count."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from strata_setup.engine.config import RunConfig
from strata_setup.errors import BadInput
from strata_setup.host import hardware
from strata_setup.host.hardware import CUDA, HIP, ROCR, Gpu, Inventory


class Device(NamedTuple):
    """A GPU as the engine's HIP sees it."""

    gpu: Gpu
    arch: str | None  # what HIP reports, and so what a table must be for
    position: int  # in the driver's list
    ordinal: int | None  # the value of HIP_VISIBLE_DEVICES that picks it
    number: int | None  # HIP's; None if it is hidden or refused
    refused: bool = False  # by ROCm, for its age

    @property
    def physical_arch(self) -> str | None:
        return self.gpu.chip or self.gpu.arch

    @property
    def is_hidden(self) -> bool:
        """Whether a visibility variable keeps it from the engine."""
        return self.number is None and not self.refused

    def __str__(self) -> str:
        label = "A GPU" if self.number is None else f"GPU {self.number}"
        return f"{label} ({self.gpu.name or self.physical_arch or 'unknown'})"


class Devices(NamedTuple):
    """The GPUs of a host, for one way of starting the engine."""

    inventory: Inventory = Inventory()
    all: Sequence[Device] = ()
    selected: Sequence[Device] = ()  # to plan and tune for
    used: Sequence[Device] = ()  # by the config to read prompts, whatever --gpu says
    named: Sequence[int] = ()  # by the config, where that decides
    has_config: bool = False  # without one, whoever starts the engine chooses the cards

    def leaves_out(self, arch: str) -> bool:
        """Tell whether the config runs the engine on no card of this architecture."""
        return self.has_config and arch not in archs_of(self.used)

    @property
    def are_elsewhere(self) -> bool:
        """Whether --gpu selects only cards that the config keeps the engine from."""
        return bool(self.named and self.selected) and not set(self.selected) & set(self.used)


def archs_of(devices: Iterable[Device]) -> list[str]:
    return list(dict.fromkeys(device.arch for device in devices if device.arch))


def number(
    inventory: Inventory, env: Mapping[str, str], config: RunConfig | None, *, windows: bool, rocm7: bool
) -> Devices:
    """Number the GPUs as HIP will.

    Where ROCm 7 starts at all beside a card that it refuses, it leaves that card out of its count.
    """
    if inventory.source == "adapters":  # with HIP's order unknown, the config's numbers name no card
        config = None
    gpus, named = inventory.gpus, _named_by(config, env)
    refused = [position for position, gpu in enumerate(gpus) if gpu.legacy and rocm7]
    rocr_value = None if windows else env.get(ROCR)
    after_rocr = [position for position in hardware.rocr_mask(rocr_value, gpus) if position not in refused]
    mask = None if named else env.get(HIP, env.get(CUDA))
    after_hip = hardware.hip_mask(mask, [gpus[position] for position in after_rocr], windows)
    ordinals = {position: ordinal for ordinal, position in enumerate(after_rocr)}
    numbers = {after_rocr[ordinal]: hip_number for hip_number, ordinal in enumerate(after_hip)}
    devices = [
        Device(gpu, _reported_arch(gpu, env), at, ordinals.get(at), numbers.get(at), refused=at in refused)
        for at, gpu in enumerate(gpus)
    ]
    devices.sort(key=lambda device: (device.number is None, device.number or 0))
    return Devices(inventory, devices, named=named, has_config=bool(config))


def select(devices: Devices, wanted: str | None, config: RunConfig | None) -> Devices:
    """Fill in the devices that the config uses, and those that `--gpu` wants."""
    if devices.inventory.is_blocked:
        return devices
    usable = {device.number: device for device in devices.all if device.number is not None and device.arch}
    if devices.named:
        used = [usable[hip_number] for hip_number in devices.named if hip_number in usable]
    else:
        used = _engines_choice(list(usable.values()), config)
    used = [device for device in used if not config or device.number not in config.helpers] or used
    if not wanted or not usable:
        return devices._replace(selected=used, used=used)
    numbers = usable if wanted == "all" else dict.fromkeys(map(int, wanted.split(",")))
    if absent := [hip_number for hip_number in numbers if hip_number not in usable]:
        present = ", ".join(map(str, usable.values()))
        raise BadInput(f"--gpu names card {absent[0]}, but HIP has only {present}")
    return devices._replace(selected=[usable[hip_number] for hip_number in numbers], used=used)


def _engines_choice(usable: list[Device], config: RunConfig | None) -> list[Device]:
    if config and config.gpus_off:
        switched_on = [device for device in usable if device.number not in config.gpus_off]
        usable = switched_on if switched_on or config.may_use_no_gpu else usable
    return [device for device in usable if device.gpu.is_main] or usable


def _reported_arch(gpu: Gpu, env: Mapping[str, str]) -> str | None:
    variable = hardware.override_variable(gpu, env)
    overridden = hardware.overridden_arch(env[variable]) if variable else None
    return overridden or gpu.arch


def _named_by(config: RunConfig | None, env: Mapping[str, str]) -> Sequence[int]:
    """Return the config's cards, unless a variable beats them.

    The server turns `gpu` into a mask that replaces the shell's, though the config's `env` beats it.
    Without a backend it sets only CUDA's variable, which HIP reads if its own is unset.
    """
    if not config:
        return ()
    is_beaten = HIP in config.env if config.backend else HIP in env or CUDA in config.env
    return () if is_beaten else config.gpus
