"""What we know about AMD's chips. A card that the kernel names needs no entry unless it is integrated.

It is code and not a YAML file, since importing a YAML parser would add a tenth to the time of `check`.
"""


class Chips:
    """Architectures. A `?` at the end of a name stands for any one digit."""

    def __init__(self, names: str) -> None:
        self._names = names.split()

    def __contains__(self, arch: object) -> bool:
        text = str(arch)
        return any(len(name) == len(text) and text.startswith(name.rstrip("?")) for name in self._names)


# hipBLASLt has no kernels for these, so their tables are rocBLAS's.
ROCBLAS_ONLY = Chips("gfx7?? gfx8?? gfx900 gfx902 gfx904 gfx906 gfx909 gfx90c gfx10??")

INTEGRATED = Chips(
    "gfx902 gfx909 gfx90c gfx1033 gfx1035 gfx1036 gfx1103 gfx1150 gfx1151 gfx1152 gfx1153 gfx117?"
)

# Integrated, but planned for even beside a discrete card (Strix Halo).
ALWAYS_SELECTED = Chips("gfx1151")

# An engine with the STRATA_HIPBLASLT_TABLE switch uses its own table for these without being told to.
TABLE_ON_BY_DEFAULT = Chips("gfx1151")

# And so does the newest engine for these, unless STRATA_GFX11_DEFAULTS=0.
TABLE_ON_IN_NEWEST = Chips("gfx1100 gfx1101 gfx1102 gfx1103 gfx1150")

# Current engines take the FP16 prompt route on these without being told to: on the first if the card is
# discrete, on the second under Linux.
FP16_BY_DEFAULT = Chips("gfx1030 gfx1031 gfx1032")
FP16_BY_DEFAULT_ON_LINUX = Chips("gfx1103")

# Strata's own build for these has no loader for either library's tables. Some forks add one.
STOCK_BUILD_TAKES_NO_TABLE = Chips("gfx900 gfx906")

# These run gfx1030's code, under HSA_OVERRIDE_GFX_VERSION=10.3.0.
LIKE_GFX1030 = Chips("gfx1031 gfx1032 gfx1033 gfx1034 gfx1035 gfx1036")

# The newest engine loads a hipBLASLt table of any architecture in the card's family.
FAMILIES = [
    Chips("gfx1100 gfx1101 gfx1102"),
    Chips("gfx1150 gfx1151 gfx1152 gfx1153"),
    Chips("gfx1200 gfx1201"),
]

# In some releases the default kernels are as fast here as tuned ones, so none is carried to another unasked.
DEFAULTS_CATCH_UP = Chips("gfx12??")

# What owners have reported of a table, each on one machine. The sources are in tables/README.md.
REPORTED_GAINS = {
    "gfx1030": "1 to 18% less time for short prompts, and little for long ones",
    "gfx1100": "prompts 1.3 to 1.8 times as fast",
    "gfx1101": "prompts 1.5 to 1.7 times as fast",
    "gfx1103": "prompts 2.1 times as fast",
    "gfx1150": "prompts 1.7 times as fast",
    "gfx1151": "prompts 1.3 to 1.9 times as fast",
    "gfx1200": "prompts 1.5 to 2 times as fast with hipBLASLt 1.2.2, but 0 to 6% faster with later versions",
    "gfx1201": "prompts 1.8 times as fast with hipBLASLt 1.2.2, but 0 to 4% faster with other versions",
}

# Older than Vega, for kernels that do not give the doorbell type.
LEGACY = Chips("gfx7?? gfx8??")

# A hipBLASLt table can reset these under Linux while the driver's CWSR is on.
CWSR_UNSAFE = Chips("gfx1103")

# PCI device ids, for old kernels and Windows adapters, which name no architecture.
# From AMD's GPUOpen-Tools/device_info and the ROCm runtime.
PCI_IDS = {
    "gfx803": "67DF",
    "gfx900": "6860 6861 6862 6863 6864 6867 6868 6869 686A 686B 686C 686D 686E 687F",
    "gfx902": "15D8 15D9 15DD",
    "gfx906": "66A0 66A1 66A2 66A3 66A4 66A7 66AF",
    "gfx908": "7388 738C 738E 7390",
    "gfx90a": "740C 740F",
    "gfx90c": "15E7 1636 1638 164C",
    "gfx942": "74A0 74A1 74A9",
    "gfx950": "75A0 75A1",
    "gfx1010": "7310 7312 7318 7319 731A 731B 731E 731F",
    "gfx1030": "73A0 73A1 73A2 73A3 73A5 73AB 73AE 73AF 73BF",
    "gfx1031": "73C0 73C1 73C3 73CE 73DF",
    "gfx1032": "73E0 73E1 73E3 73EF 73FF",
    "gfx1033": "163F",
    "gfx1034": "7420 7421 7422 7423 743F",
    "gfx1035": "164D 1681",
    "gfx1036": "13C0 1506 164E",
    "gfx1100": "7448 7449 744A 744B 744C 745E",
    "gfx1101": "73C4 73C5 73C8 7460 7461 7470 7478 747E",
    "gfx1102": "73F0 7480 7481 7483 7487 7489 748B 7499",
    "gfx1103": "15BF 15C8 164F 1900 1901",
    "gfx1150": "150E",
    "gfx1151": "1586",
    "gfx1152": "1114",
    "gfx1153": "1902",
    "gfx1200": "7590",
    "gfx1201": "7550 7551",
}

# By device id and revision, from libdrm's amdgpu.ids: the cards that distros' older copies of it lack.
NAMES = {
    "1586 C1": "AMD Radeon 8060S Graphics",
    "744C C8": "AMD Radeon RX 7900 XTX",
    "744C CC": "AMD Radeon RX 7900 XT",
    "744C CE": "AMD Radeon RX 7900 GRE",
    "747E C8": "AMD Radeon RX 7800 XT",
    "747E FF": "AMD Radeon RX 7700 XT",
    "7550 C0": "AMD Radeon RX 9070 XT",
    "7550 C3": "AMD Radeon RX 9070",
    "7551 C0": "AMD Radeon AI PRO R9700",
    "7590 C0": "AMD Radeon RX 9060 XT",
}
