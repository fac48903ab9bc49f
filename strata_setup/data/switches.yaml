# The engine's speed switches that `optimize` tries, in bundles, in this order. Every gain is one owner's, on one
# machine. Strata is github.com/Niko1221/Strata; XeStrata is MistVVK's fork of it.
#
#   env           What the bundle sets. A switch is left out if the executable does not name it, if the user has set
#                 it, or if the log shows its proof already, or lists it as a default
#   linux,        The chips that it suits on each system. Every card that the engine uses must be one
#   windows
#   engine_has,   A text that the executable must hold, or must not
#   engine_lacks
#   unless_set    Variables with which users opt out
#   proofs        For each switch that has one, the part of a line of the log that shows it at work. One is enough
#   cures         Part of a line of the log. The bundle is tried only if that is there, and must make it go
#   tokens        A further size of prompt, without which its gain would not show
#   takes_ram     Free RAM and swap are watched during its trial
#
# Left out on purpose: STRATA_SH_STREAM, which Strata's calibration owns; switches that cost quality (KVA, ROUTE_*,
# PF_HCDOWN); and PF_F16, which one report of non-finite values suspects.

# The engine says this when it keeps prompt chunks small, to spare RAM.
ram_guard: &ram_guard prompt chunks stay at
# After these words it lists the switches that it has turned on by itself, without their STRATA_.
defaults: switches on by default

bundles:
  - name: igpu-prompt-set
    what: the matrix-core prompt kernels for integrated GPUs
    env: {STRATA_IGPU_PROMPT_SET: "1"}
    linux: [gfx1150, gfx1151]
    windows: [gfx1150]
    unless_set: [STRATA_IGPU_DEFAULTS]
    proofs: {STRATA_IGPU_PROMPT_SET: the matrix-core prompt set is on}
    gain: prompts 48 to 64% faster on Strix Halo
    risk: it changes rounding, and one 890M without a table got slower
    source: >-
      Strata, docs/bench-results/2026-11-21-community-strix-halo-64gb @ 90ca671; XeStrata, docs/AMD_HIP.md @ 07f6f32,
      and docs/bench-results/2026-10-07-community-gfx1150 @ 4058aa7

  - name: rdna3-prompt-set
    what: the matrix-core prompt kernels that Strata 0.2.19 turns on by itself
    env:
      STRATA_HIP_WMMA: "1"
      STRATA_PF_FUSED: "1"
      STRATA_PF_GEMM: "1"
      STRATA_PF_PAD: "1"
      STRATA_PA_FAST: "1"
      STRATA_HC_UPMIX: "1"
    linux: &rdna3 [gfx1100, gfx1101, gfx1102]
    windows: *rdna3
    engine_lacks: &rdna3_defaults matrix-core prompt & MoE switches on by default
    proofs:
      STRATA_HIP_WMMA: &wmma_is_on "STRATA_HIP_WMMA: the prompt attention on matrix cores on ("
      STRATA_PF_FUSED: prompt experts on the fused int8 kernels
    gain: prompts 59 to 82% faster on an RX 7900 XTX
    risk: it changes rounding, and updating Strata is the better way to get it
    source: rxr2/Strata, docs/RX7900XTX.md @ cc21cbf

  - name: large-chunks
    what: prompt chunks of up to 32K tokens, which the engine's RAM guard holds back
    env: {STRATA_GFX11_CHUNK: "1"}
    linux: *rdna3
    windows: *rdna3
    engine_has: *rdna3_defaults
    cures: *ram_guard
    tokens: 32768
    takes_ram: true
    gain: prompts 22% faster at 16K tokens and 78% at 58K on an RX 7900 XTX, and less since Strata 0.2.21
    risk: it bypasses that guard, so a long prompt can run the machine out of RAM
    source: faf-net/strata-xtx, README.md of 26 November 2026

  - name: prefill-ring
    what: a longer ring of experts for prompts
    env: {STRATA_PREFILL_RING: "384"}
    linux: *rdna3
    windows: *rdna3
    engine_has: *rdna3_defaults
    proofs: {STRATA_PREFILL_RING: a 384-slot ring}
    tokens: 32768
    gain: prompts of 65K tokens and more 5 to 11% faster on an RX 7900 XTX
    risk: it takes VRAM, and ends the engine's own choice of that length
    source: faf-net/strata-xtx, README.md of 26 November 2026

  - name: gdn-chunked
    what: the chunked kernel for the linear-attention layers
    env: {STRATA_GDN_CHUNKED: "1"}
    linux: *rdna3
    windows: *rdna3
    engine_has: *rdna3_defaults
    gain: prompts 6 to 7% faster on an RX 7900 XTX
    risk: it changes rounding, and one report of non-finite values after 105 minutes suspects it
    source: rxr2/Strata, docs/RX7900XTX.md @ cc21cbf; faf-net/ugreen-idx6011-egpu-llm, docs/schalter.de.md @ 1123f97

  - name: wmma-attention
    what: the prompt attention on matrix cores, which needs --kv int8
    env: {STRATA_HIP_WMMA: "1"}
    windows: [gfx1200, gfx1201]
    proofs: {STRATA_HIP_WMMA: *wmma_is_on}
    gain: prompts 17 to 46% faster on an R9700 under Linux
    risk: it changes rounding
    source: XeStrata, docs/AMD_HIP.md @ 07f6f32

  - name: fp16-route
    what: the FP16 prompt route that Strata 0.2.16 takes by itself
    env: {STRATA_HIP_PROMPT_F16: "1"}
    linux: &rdna2 [gfx1030, gfx1031, gfx1032]
    windows: *rdna2
    engine_lacks: STRATA_HIP_PROMPT_F16=0 keeps the old route
    proofs: {STRATA_HIP_PROMPT_F16: run FP16 in and out}
    gain: prompts 1.7 to 2 times as fast on an RX 6900 XT
    risk: it changes rounding
    source: XeStrata, docs/AMD_HIP.md @ 07f6f32
