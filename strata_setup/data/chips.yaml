# What we know about AMD's chips. A card that the kernel names needs no entry unless it has one of these traits.
# In a name, `?` stands for any one digit. Strata is github.com/Niko1221/Strata; XeStrata is MistVVK's fork of it.

traits:
  rocblas_only:  # hipBLASLt has no kernels for these, so their tables are rocBLAS's
    chips: ["gfx7??", "gfx8??", gfx900, gfx902, gfx904, gfx906, gfx909, gfx90c, "gfx10??"]
    source: hipBLASLt's list of build targets
  integrated:
    chips: [gfx902, gfx909, gfx90c, gfx1033, gfx1035, gfx1036, gfx1103, gfx1150, gfx1151, gfx1152, gfx1153, "gfx117?"]
    source: AMD's GPUOpen-Tools/device_info
  always_selected:  # integrated, but planned for even beside a discrete card (Strix Halo)
    chips: [gfx1151]
    source: our choice, since it can hold a whole model
  legacy:  # older than Vega, for kernels that do not give the doorbell type
    chips: ["gfx7??", "gfx8??"]
    source: the ROCm runtime's check of the doorbell type
  dropped_by_rocm:  # AMD's builds have had no kernels for these since 6.4. Owners run Strata on 6.3.3 and on Debian's 5.7
    chips: [gfx900, gfx906]
    source: ROCm/legacy-rocm-build, issue 4625, and two owners' reports, all on gfx906
  table_on_by_default:  # an engine with the STRATA_HIPBLASLT_TABLE switch uses its own table without being told to
    chips: [gfx1151]
    source: Strata, engine/src/prefill/gemm.cu @ 3e0b850
  table_on_in_newest:  # and so does the newest engine for these, unless STRATA_GFX11_DEFAULTS=0
    chips: [gfx1100, gfx1101, gfx1102, gfx1103, gfx1150]
    source: XeStrata, engine/src/prefill/gemm.cu @ d1f4091
  fp16_by_default:  # current engines take the FP16 prompt route without being told to, if the card is discrete
    chips: [gfx1030, gfx1031, gfx1032]
    source: XeStrata, docs/AMD_HIP.md @ 07f6f32
  fp16_by_default_on_linux:
    chips: [gfx1103]
    source: XeStrata, docs/RADEON_780M.md @ 27cf035
  stock_build_takes_no_table:  # Strata's own build for these has no loader for tables. Some forks add one
    chips: [gfx900, gfx906]
    source: hboyd2003/Strata, src/prefill/rocblas_tuning.hpp @ 76b1de4, is such a fork
  like_gfx1030:  # these run gfx1030's code, under HSA_OVERRIDE_GFX_VERSION=10.3.0
    chips: [gfx1031, gfx1032, gfx1033, gfx1034, gfx1035, gfx1036]
    source: they share RDNA 2's instruction set
  defaults_catch_up:  # in some releases the default kernels are as fast as tuned ones, so we carry no table unasked
    chips: ["gfx12??"]
    source: the gains in tables/README.md
  share_kernels:  # hipBLASLt has the same kernels for these, so a table can be carried from one to another
    chips: ["gfx110?", "gfx115?"]
    source: Debian's hipBLASLt 1.1.0, for gfx1100 to gfx1103, gfx1150 and gfx1151. Carrying checks each name
  starts_differ:  # under Linux before Strata 0.2.1, half of all starts ran 10 to 23% slower throughout
    chips: [gfx1200, gfx1201]
    source: XeStrata, docs/AMD_HIP.md @ 0fa3389
  cwsr_unsafe:  # a hipBLASLt table can reset these under Linux while the driver's CWSR is on
    chips: [gfx1103]
    source: XeStrata, engine/src/prefill/hipblaslt_tuning.hpp @ adab4d4

families:  # the newest engine loads a hipBLASLt table of any architecture in the card's family
  source: XeStrata, engine/src/prefill/hipblaslt_tuning.hpp @ adab4d4
  entries:
    rdna3: [gfx1100, gfx1101, gfx1102]
    rdna3.5: [gfx1150, gfx1151, gfx1152, gfx1153]
    rdna4: [gfx1200, gfx1201]

community_builds:  # STRATA_AMD_COMMUNITY_TUNING=0 makes the engine refuse any table for these rocBLAS versions
  source: sasasin/strata-envvars, docs/envvars
  entries:
    gfx1030: [5.4.0.ad84daa81c, 5.2.0.dabb6df2b98-dirty]

reported_gains:  # of a table, each on one machine
  source: the owners named in tables/README.md
  entries:
    gfx1030: 1 to 18% less time for short prompts, and little for long ones
    gfx1100: prompts 1.2 to 1.8 times as fast; no figure exists from Strata 0.2.19 on
    gfx1101: prompts 1.4 to 1.7 times as fast; no figure exists from Strata 0.2.19 on
    gfx1103: prompts 2.1 times as fast
    gfx1150: prompts 1.7 times as fast
    gfx1151: prompts 1.3 to 2.2 times as fast
    gfx1200: prompts 0 to 6% faster; 1.5 to 2 times as fast only with hipBLASLt 1.2.2, whose default kernels are slow
    gfx1201: prompts 0 to 4% faster; 1.8 times as fast only with hipBLASLt 1.2.2, whose default kernels are slow

little_gain:  # with these versions of hipBLASLt the default kernels are about as fast, so a card needs no table
  source: Strata, docs/AMD_HIP.md, and the owners' write-ups for three tables that we do not ship
  entries:
    gfx1200: {100401: prompts 0 to 2% faster}
    gfx1201: {100200: prompts about 1% faster, 100401: prompts 0 to 2% faster}

pci_ids:  # for old kernels and Windows adapters, which name no architecture
  source: AMD's GPUOpen-Tools/device_info, and the ROCm runtime
  entries:
    gfx803: [67DF]
    gfx900: [6860, 6861, 6862, 6863, 6864, 6867, 6868, 6869, 686A, 686B, 686C, 686D, 686E, 687F]
    gfx902: [15D8, 15D9, 15DD]
    gfx906: [66A0, 66A1, 66A2, 66A3, 66A4, 66A7, 66AF]
    gfx908: [7388, 738C, 738E, 7390]
    gfx90a: [740C, 740F]
    gfx90c: [15E7, 1636, 1638, 164C]
    gfx942: [74A0, 74A1, 74A9]
    gfx950: [75A0, 75A1]
    gfx1010: [7310, 7312, 7318, 7319, 731A, 731B, 731E, 731F]
    gfx1030: [73A0, 73A1, 73A2, 73A3, 73A5, 73AB, 73AE, 73AF, 73BF]
    gfx1031: [73C0, 73C1, 73C3, 73CE, 73DF]
    gfx1032: [73E0, 73E1, 73E3, 73EF, 73FF]
    gfx1033: [163F]
    gfx1034: [7420, 7421, 7422, 7423, 743F]
    gfx1035: [164D, 1681]
    gfx1036: [13C0, 1506, 164E]
    gfx1100: [7448, 7449, 744A, 744B, 744C, 745E]
    gfx1101: [73C4, 73C5, 73C8, 7460, 7461, 7470, 7478, 747E]
    gfx1102: [73F0, 7480, 7481, 7483, 7487, 7489, 748B, 7499]
    gfx1103: [15BF, 15C8, 164F, 1900, 1901]
    gfx1150: [150E]
    gfx1151: [1586]
    gfx1152: [1114]
    gfx1153: [1902]
    gfx1200: [7590]
    gfx1201: [7550, 7551]

names:  # by device id and revision: the cards that distros' older copies of the source lack
  source: libdrm's amdgpu.ids
  entries:
    1586 C1: AMD Radeon 8060S Graphics
    744C C8: AMD Radeon RX 7900 XTX
    744C CC: AMD Radeon RX 7900 XT
    744C CE: AMD Radeon RX 7900 GRE
    747E C8: AMD Radeon RX 7800 XT
    747E FF: AMD Radeon RX 7700 XT
    7550 C0: AMD Radeon RX 9070 XT
    7550 C3: AMD Radeon RX 9070
    7551 C0: AMD Radeon AI PRO R9700
    7590 C0: AMD Radeon RX 9060 XT
