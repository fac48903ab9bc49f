"""The dense products of one prompt chunk of Qwen3.8-Flash-Next, in the order in which Strata computes them.

Read from Strata's source, and not traced on a running engine. `core/geometry.hpp` gives the sizes, the 48
layers and that every fourth has full attention. `prefill/prefill.cpp` gives the order in the attention half,
two hyper-connections in each layer, and one per-layer embedding, before layer 1.

Assumed: the order within the experts' half and within the embedding; that the routed experts run on the
engine's own kernels, as they do by default; and that `STRATA_PF_GEMM` is off, so that f16 reaches the table.
"""

from strata_setup.catalog.table import Case, Shape

LAYERS, ATTENTION_INTERVAL, EMBEDDING_LAYER = 48, 4, 1
TOKEN_COUNTS = 512, 4096, 8192


def _bf16(n: int, k: int) -> Shape:
    return Shape("bf16", n, k, n)


def _f16(n: int, k: int) -> Shape:
    return Shape("f16", n, k, n)


_EMBEDDING = [_bf16(10240, 2560), _bf16(2560, 2560)]  # key, value
_HYPER_CONNECTION = [_bf16(320, 10240), _bf16(10240, 320), _bf16(4, 10240)]  # down, up, inject
# Input, gate, alpha and beta, output.
_DELTA_NET = [_f16(10240, 2560), _f16(6144, 2560), *[Shape("bf16", 48, 2560, 96)] * 2, _f16(2560, 6144)]
# Key and value, query, the indexer's key and query, output.
_ATTENTION = [*[_f16(512, 2560)] * 2, _f16(12288, 2560), _bf16(128, 2560), _bf16(512, 2560), _f16(2560, 6144)]
# The router, and the shared expert's gate and up, down, and scalar gate.
_EXPERTS = [_bf16(512, 2560), *[_f16(640, 2560)] * 2, _f16(2560, 640), _bf16(1, 2560)]


def list_products(t: int) -> list[Case]:
    """Return the products of a chunk of `t` tokens."""
    shapes = []
    for layer in range(LAYERS):
        if layer == EMBEDDING_LAYER:
            shapes += _EMBEDDING
        mixer = _DELTA_NET if (layer + 1) % ATTENTION_INTERVAL else _ATTENTION
        shapes += [*_HYPER_CONNECTION, *mixer, *_HYPER_CONNECTION, *_EXPERTS]
    return [Case(*shape, t) for shape in shapes]
