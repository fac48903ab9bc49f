"""What the engine said at its last start."""

import re
from collections import Counter
from typing import NamedTuple, TypeVar

from strata_setup.blas import BY_NAME, HIPBLASLT, ROCBLAS, Blas
from strata_setup.catalog.table import Refusal, Shape, parse_case

T = TypeVar("T")
STARTED = "engine started:"
CUT_MARKS = (">", "…")  # with which a pager ends a line that is too long
_MAX_ITEMS, _MAX_TOKEN_COUNTS = 1000, 64
LONG_PAUSE_MS = 1000  # a shorter one between requests shows in healthy runs too
_NUMBER = r"([0-9]{1,18})"

# hipBLASLt tuning enabled (26 rows, gfx1100, version 100202)
# rocBLAS tuning enabled (80 rows, 67 with a solution, gfx906, rocBLAS 5.5.0.cd957402309)
_ENABLED = rf"(hipBLASLt|rocBLAS) tuning enabled \({_NUMBER} rows,.* (\S+), \w+ (\S+)\)"
# hipBLASLt version mismatch: file=100401 runtime=100500; using hipBLASEx
_REFUSED = r"(.*); (using hipBLASEx|(?:rocBLAS's|its) default kernels run)"
# Lt fallback; no calibration for dtype=bf16 T=4162 N=256 K=2560 ldy=256
_UNCOVERED = r".*; no (?:calibration|row) for (?:dtype=(b?f16) )?T=(\d+) N=(\d+) K=(\d+) ldy=(\d+)"
# rocBLAS tuning summary tuned_launches=4415 fallbacks=1
_SUMMARY = rf"(hipBLASLt|rocBLAS) .*summary \w*launches={_NUMBER} fallbacks={_NUMBER}"
_TROUBLE = r"Lt fallback; solution|hipBLASLt launch failed|rocBLAS solution \S+ refused"
# tuning architecture mismatch: file=gfx1201 runtime=gfx1100, or (/tables/gfx1100-rocblas-5.2.0.txt)
_REFUSING_CARD = r"runtime=(gfx\w+)|cannot open rocBLAS .*(gfx\w+)-rocblas-"
# hipBLASLt tuning table: none for gfx1100 with hipBLASLt 100500
_NO_TABLE = r"not used|^off |^none for |skipped on "
# GPU 0: AMD Radeon AI PRO R9700 (gfx1201)
_CARD = r"GPU (\d+): (?:.*\((gfx\w+)\))?"
# HIP device 0 gfx1030 - tip: STRATA_HIP_PROMPT_F16=1 ...
_ROUTE = r"HIP device \d+ (gfx\w+) - (tip: STRATA_HIP_PROMPT_F16=1|.*run FP16 in and out)"
# the graphics driver paused the GPU for 145 ms between requests while Linux moved memory the GPU uses
_PAUSE = rf"the graphics driver paused the GPU for {_NUMBER} ms (during|between)"
# GPU work paused by the graphics driver: 146500 ms since the engine started
_PAUSED_IN_ALL = rf"GPU work paused by the graphics driver: {_NUMBER} ms"
# PCIe probe: 6.4 GB/s host->device (best of 6.4 6.4 6.3 6.3) -> pcie_frac 0.15 (default 0.55)
_PCIE = r".*PCIe probe: ([0-9]{1,6}\.?[0-9]*) GB/s"


class Enabled(NamedTuple):
    blas: Blas
    arch: str
    version: str
    rows: int


class Refused(NamedTuple):
    blas: Blas
    reason: str
    arch: str | None = None  # of the card, where the line tells


class Start:
    """One start of the engine. Silence means untuned; no summary means unknown, not zero."""

    def __init__(self, place: str = "") -> None:
        self.place = place  # its number in the log, and its date
        self.lines: list[str] = []  # those that told us something, for a report
        self.happened = False  # the log has lines that come with a start, and not only before or after one
        self.cut = False  # a pager has cut the engine's lines short
        self.cards: dict[int, str | None] = {}  # the architecture of each GPU that it names
        self.enabled: list[Enabled] = []  # once or twice for each card
        self.refused: list[Refused] = []
        self.announced: str | None = None  # what the server or Strata's setup predicted
        self.fp16_route: dict[str, bool] = {}  # by architecture
        self.uncovered: dict[Shape, set[int]] = {}  # with the token counts met
        self.launches: int | None = None
        self.fallbacks: int | None = None
        self.idle: set[Blas] = set()  # libraries with a card that launched no tuned kernel
        self.busy: set[Blas] = set()  # and those with a card that did
        self.stopped = False  # a failed launch ended the engine
        self.trouble: Counter[str] = Counter()  # calls that a row's kernel did not serve
        self.library_errors: list[str] = []
        self.pauses: list[int] = []  # by the driver, in milliseconds
        self.paused_in_all = 0  # the engine's own sum, which it gives when it stalls
        self.pcie_speeds: list[float] = []  # GB/s

    @property
    def mark(self) -> str:
        """Tells this start from others, even in a log that has no dates and is written anew each time."""
        return (
            f"{self.place} {self.enabled[0].rows} {self.enabled[0].version}" if self.enabled else self.place
        )

    @property
    def archs(self) -> set[str]:
        """Of the cards that its lines name."""
        named = {line.arch for line in self.enabled} | {line.arch for line in self.refused}
        return set(filter(None, [*named, *self.cards.values()]))

    @property
    def idle_in_earnest(self) -> set[Blas]:
        """With cards of both kinds, each also sums up the library that it does not use."""
        has_both_kinds = len({line.blas for line in self.enabled}) > 1
        return self.idle - self.busy if has_both_kinds else self.idle

    @property
    def kernels_fail(self) -> bool:
        """Whether the library refuses most of a table's kernels. A few are refused on healthy hosts too."""
        if self.fallbacks is None:
            return any("unavailable" in kind for kind in self.trouble)
        refused = self.fallbacks if not self.uncovered else min(self.fallbacks, self.trouble.total())
        return bool(self.trouble) and refused > (self.launches or 0)

    def is_on_route(self, line: Enabled) -> bool:
        """Whether a card's prompts go through the library of that table, as far as the log tells."""
        wants_fp16 = line.blas is ROCBLAS
        return self.fp16_route.get(line.arch, wants_fp16) == wants_fp16

    def hear(self, opening: str, message: str) -> None:
        """One line, from the words that mark it as the engine's, the server's or a library's."""
        self.happened = self.happened or _shows_a_start(opening, message)
        self.cut = self.cut or message.endswith(CUT_MARKS)
        if opening == "prefill gemm: ":
            news = self._hear_gemm(message)
        elif paused := re.search(_PAUSED_IN_ALL, opening + message):
            self.paused_in_all, news = int(paused[1]), True
        elif opening.startswith("strata "):
            news = self._hear_engine(message)
        elif "tuning table" in opening:
            self.announced, news = opening + message, True
        else:
            news = _keep(self.library_errors, f"{opening}{message}", once=True)
        if news and len(self.lines) < 4 * _MAX_ITEMS:
            self.lines.append(opening + message)

    def _hear_gemm(self, message: str) -> bool:
        if found := re.match(_UNCOVERED, message):
            return self._uncover(*found.groups("f16o"))
        if found := re.match(_ENABLED, message):
            blas = BY_NAME[found[1].lower()]
            return _keep(self.enabled, Enabled(blas, arch=found[3], version=found[4], rows=int(found[2])))
        if found := re.match(_SUMMARY, message):
            self.launches = (self.launches or 0) + int(found[2])
            self.fallbacks = (self.fallbacks or 0) + int(found[3])
            (self.busy if int(found[2]) else self.idle).add(BY_NAME[found[1].lower()])
            return True
        if message.startswith("refusing a fallback"):
            self.stopped = True
            return True
        if re.match(_TROUBLE, message):
            kind = re.sub(r"(?<=solution )-?\d+ |(?<=needs )\d+ |,? (for |actual |have ).*", "", message)
            if kind in self.trouble or len(self.trouble) < _MAX_ITEMS:
                self.trouble[kind] += 1
            return self.trouble.total() < _MAX_ITEMS
        if found := re.match(_REFUSED, message):
            card = re.search(_REFUSING_CARD, found[1])
            blas = HIPBLASLT if "hipBLASEx" in found[2] else ROCBLAS
            return _keep(self.refused, Refused(blas, found[1], card and (card[1] or card[2])))
        if "tuning table skipped" in message:
            return _keep(self.refused, Refused(HIPBLASLT, message))
        self.cut = self.cut or _is_part_of_enabled(message)
        return False

    def _hear_engine(self, message: str) -> bool:
        if found := re.match(_CARD, message):
            self.cards[int(found[1][:4])] = found[2]
        elif found := re.match(_ROUTE, message):
            self.fp16_route[found[1]] = not found[2].startswith("tip")
        elif found := re.match(_PAUSE, message):
            is_harmless = found[2] == "between" and int(found[1]) < LONG_PAUSE_MS
            return not is_harmless and _keep(self.pauses, int(found[1]))
        elif found := re.match(_PCIE, message):
            return _keep(self.pcie_speeds, float(found[1]))
        return bool(found)

    def _uncover(self, dtype: str, t: str, *sizes: str) -> bool:
        try:
            case = parse_case([dtype, *sizes, t])
        except Refusal:
            return False
        is_new = case.shape not in self.uncovered
        if is_new and len(self.uncovered) >= _MAX_ITEMS:
            return False
        counts = self.uncovered.setdefault(case.shape, set())
        counts.add(case.t)
        if len(counts) > _MAX_TOKEN_COUNTS:
            counts.remove(sorted(counts)[len(counts) // 2])
        return is_new


def _shows_a_start(opening: str, message: str) -> bool:
    """The end of a log does not, nor the server's own output, unless that says that it gives no table."""
    if opening == "prefill gemm: ":
        return not any(re.match(later, message) for later in (_UNCOVERED, _SUMMARY, _TROUBLE))
    if opening.startswith("hipBLASLt tuning table"):
        return bool(re.search(_NO_TABLE, message))
    return opening != "strata serve: "


def _is_part_of_enabled(message: str) -> bool:
    """`cut` and `docker logs` may leave no mark, and `systemctl status` puts dots in the middle."""
    head = re.split(r"\.\.\.|…", message)[0]
    openings = (f"{blas.title} tuning enabled (" for blas in BY_NAME.values())
    return any(opening.startswith(head[: len(opening)]) for opening in openings)


def _keep(items: list[T], item: T, *, once: bool = False) -> bool:
    if len(items) >= _MAX_ITEMS or (once and item in items):
        return False
    items.append(item)
    return True
