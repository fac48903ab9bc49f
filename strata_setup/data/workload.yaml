# How a prompt uses a table, as read from Strata's source. None of it was traced on a running engine.
# A shape is `dtype N K ldy`.

calls:  # for each chunk of a Qwen3.8-Flash-Next prompt: 48 layers, of which every fourth has full attention
  source: Strata, src/prefill/prefill.cpp and core/geometry.hpp
  entries:
    bf16 10240 2560 10240: 1  # the per-layer embedding
    bf16 2560 2560 2560: 1
    bf16 320 10240 320: 96  # two hyper-connections in each layer: down, up, inject
    bf16 10240 320 10240: 96
    bf16 4 10240 4: 96
    f16 10240 2560 10240: 36  # the delta net: input, gate, alpha and beta
    f16 6144 2560 6144: 36
    bf16 48 2560 96: 72
    f16 12288 2560 12288: 12  # attention: query, key and value, the indexer's key
    f16 512 2560 512: 24
    bf16 128 2560 128: 12
    f16 2560 6144 2560: 48  # the output of either
    bf16 512 2560 512: 60  # the router, and the indexer's query
    f16 640 2560 640: 96  # the shared expert: gate and up, down, scalar gate
    f16 2560 640 2560: 48
    bf16 1 2560 1: 48
    f16 1280 2560 1280: 0  # the routed experts run on the engine's own kernels by default

own_kernels:  # with one of these switches on, the engine computes its shapes without the table
  source: keinebenutzer/mini_strata, engine/src/prefill/gemm.cu @ 031963b; sasasin/strata-envvars, docs/envvars
  entries:
    STRATA_PF_GEMM:
      least_tokens: 64
      shapes: [f16 10240 2560 10240, f16 6144 2560 6144, f16 12288 2560 12288, f16 512 2560 512,
               f16 2560 6144 2560, f16 640 2560 640, f16 2560 640 2560]
      chips: ["gfx11??"]
    STRATA_HC_UPMIX:
      least_tokens: 1
      shapes: [bf16 10240 320 10240]
      chips: ["gfx11??"]
  # Each of these sets turns on all of those switches that the user has not set.
  set_by_variable: {variable: STRATA_IGPU_PROMPT_SET, chips: [gfx1103, gfx1150, gfx1151]}
  set_by_default: {unless_off: [STRATA_GFX11_DEFAULTS, STRATA_GFX11_WMMA_DEFAULTS], chips: [gfx1100, gfx1101, gfx1102]}
  least_tokens_variable: STRATA_PF_SWITCH_MIN_T

fast_paths:  # where a row has one of these ids, the engine runs a kernel of its own that is so many times as fast
  source: XeStrata, docs/STRIX_HALO.md @ fcf5bbe, on STRATA_HCD_EXACT
  entries:
    gfx1151:
      bf16 320 10240 320: {1176: 1.018, 1177: 1.018}
