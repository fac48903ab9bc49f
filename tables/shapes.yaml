# The products to tune, for each model by its run config's `arch`. A config that names none runs the first.
# A geometry is `dtype N K ldy`; each is tuned at every token count of its groups.
# The engine matches a geometry exactly and then takes the nearest token count, at any distance.
# A file for `--shapes` may be like this one, or hold just one model's `hipblaslt` and `rocblas`.

models:
  qwen4exp:
    name: Qwen3.8-Flash-Next
    source: the Strata project's published tables (see README.md)
    hipblaslt:
      - group: base  # the dense products of a Qwen3.8-Flash-Next prompt
        tokens: [512, 4096, 8192]
        geometries:
          - bf16 1 2560 1
          - bf16 4 10240 4
          - bf16 48 2560 96
          - bf16 128 2560 128
          - bf16 320 10240 320
          - bf16 512 2560 512
          - bf16 2560 2560 2560
          - bf16 10240 320 10240
          - f16 512 2560 512
          - f16 640 2560 640
          - f16 2560 640 2560
          - f16 2560 6144 2560
          - f16 6144 2560 6144
          - f16 10240 2560 10240
          - f16 12288 2560 12288
      - group: P  # one more dense product, which the early tables lack
        tokens: [512, 4096, 8192]
        geometries:
          - bf16 10240 2560 10240
      - group: E  # the experts' products, gate and up and then down, which see few tokens each
        tokens: [16, 64, 256, 1024]
        geometries:
          - f16 1280 2560 1280
          - f16 2560 640 2560
    rocblas:
      - group: base  # the FP16 prompt route
        tokens: [256, 512, 768, 1024, 1536, 2048, 4096, 8192]
        geometries:
          - f16o 10240 2560 10240
          - f16o 12288 2560 12288
          - f16o 6144 2560 6144
          - f16o 2560 6144 2560
          - f16o 2560 640 2560
          - f16o 2560 2560 2560
          - f16o 640 2560 640
          - f16o 512 2560 512
          - f16o 128 2560 128
          - f16o 48 2560 48
          - f16o 48 2560 96  # current engines call N=48 with this stride
          - f16o 320 10240 320
          - f16o 10240 320 10240
          - f16o 4 10240 4
          - f16o 1 2560 1
      - group: E
        tokens: [16, 64, 256, 1024]
        geometries:
          - f16o 1280 2560 1280
          - f16o 2560 640 2560

  qwen35moe:  # also Ornith-1.5-35B
    name: Qwen3.6-35B-A3B
    source: gfx1151-hipblaslt-100500.txt; the token counts from Strata, engine/src/qwen35/q36_engine.cu @ e9eb9ed
    hipblaslt:
      - group: Q  # the engine asks for these at 9 to 4096 tokens, whatever `--prefill` says
        tokens: [16, 64, 256, 1024, 4096]
        geometries:
          - f16 8192 2048 8192
          - f16 4096 2048 4096
          - f16 2048 4096 2048
          - f16 512 2048 512
          - f16 2048 512 2048
    rocblas:
      - group: Q  # inferred: the same products on the FP16 prompt route. No published table has them
        tokens: [16, 64, 256, 1024, 4096]
        geometries:
          - f16o 8192 2048 8192
          - f16o 4096 2048 4096
          - f16o 2048 4096 2048
          - f16o 512 2048 512
          - f16o 2048 512 2048

  # These run on engines of their own, which are reported to read no tables. A log that shows one loaded is believed.
  inkling2_loop:
    name: Inkling-2-Mini
    source: Strata, terminal/strata_control/shape_engine.py @ 8d30182
    own_engine: strata-inkling
    package: inkling2
  hy4flash:
    name: Hy4-Flash
    source: Strata, terminal/strata_control/shape_engine.py @ 8d30182
    own_engine: strata-hy4
    package: hy4
  split:  # no `arch`: on four gfx1201 cards, `strata launch` starts this engine in place of the config's
    name: Qwen3.8-Flash-Next on all cards
    source: Strata, terminal/strata_control/split_engine.py @ 8d30182
    own_engine: strata-split
