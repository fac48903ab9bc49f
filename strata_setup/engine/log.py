"""What the engine said at one start. Every line of its log that we understand has its pattern here."""

import re
from collections import Counter
from typing import NamedTuple, TypeVar

from strata_setup.blas import BY_NAME, HIPBLASLT, ROCBLAS, Blas
from strata_setup.catalog.table import BadTable, Shape, parse_case
from strata_setup.engine.model import Cause, Enabled
from strata_setup.engine.switches import PHRASES, phrases_in

T = TypeVar("T")
STARTED = "engine started:"
CUT_MARKS = (">", "…")  # with which a pager ends a line that is too long
_MAX_ITEMS, _MAX_TOKEN_COUNTS = 1000, 64
_HARMLESS = 20  # tuned launches for each fallback
LONG_PAUSE_MS = 1000  # a shorter one between requests shows in healthy runs too
_NUMBER = r"([0-9]{1,18})"

MAX_LINE = 2048
OPENINGS = (
    rb"prefill gemm: |strata (?:generate|serve|prefill): |hipBLASLt tuning table: "
    rb"|no hipBLASLt tuning table for |engine started:"
    rb"|rocBLAS error: |rocblaslt error: |hipBLASLt error: |hipModuleLoad failed: |Hip error: "
    rb"|error while loading shared libraries: |GPU work paused by the graphics driver: "
    rb"|%s" % "|".join(map(re.escape, PHRASES)).encode()
)
# A verbose log is mostly lines for calls that went well, which say nothing new.
LINE = rb"(%s)(?!Lt solution=|rocBLAS solution -?\d+ for)([^\n]{0,%d})" % (OPENINGS, MAX_LINE)
# hipBLASLt tuning enabled (26 rows, gfx1100, version 100202)
# rocBLAS tuning enabled (80 rows, 67 with a solution, gfx906, rocBLAS 5.5.0.cd957402309)
_ENABLED = rf"(hipBLASLt|rocBLAS) tuning enabled \({_NUMBER} rows,.* (\S+), \w+ (\S+)\)"
# hipBLASLt version mismatch: file=100401 runtime=100500; using hipBLASEx
_REFUSED = r"(.*); (using hipBLASEx|(?:rocBLAS's|its) default kernels run)"
_CAUSES = {
    "cannot open": Cause.UNREADABLE,
    "architecture mismatch": Cause.ARCH,
    "version mismatch": Cause.VERSION,
}
_RUNTIME_VERSION = r"version mismatch: file=\S+ runtime=(\S+)"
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
PAUSE = rf"the graphics driver paused the GPU for {_NUMBER} ms (during|between)"
# GPU work paused by the graphics driver: 146500 ms since the engine started
_PAUSED_IN_ALL = rf"GPU work paused by the graphics driver: {_NUMBER} ms"
# PCIe probe: 6.4 GB/s host->device (best of 6.4 6.4 6.3 6.3) -> pcie_frac 0.15 (default 0.55)
_PCIE = r".*PCIe probe: ([0-9]{1,6}\.?[0-9]*) GB/s"
# strata generate: session is up (engine 0.1.60)
# Older servers mark no start, but their engines say this.
SESSION_UP = r"strata generate: session is up(?: \(engine ([0-9][\w.]{0,30})\))?"
# strata generate: expert cache 5282 slots, 4.34 GiB of VRAM
EXPERT_SLOTS = rf"strata generate: expert cache {_NUMBER} slots"
# engine started: strata --serve --spec 4 --mtp /models/mtp/rt --draft dflash2
DRAFTER_FLAG = r" --((?:mtp|dflash|spec|draft)[\w-]*(?:[ =]\w[\w.]{0,15}(?!\S))?)"
# strata mtp: draft head over 106299 tokens (137.9 MiB)
# strata generate: DFlash2 drafter on (dflash2.pack, graphs captured in 10 ms)
DRAFTER_PART = r"strata (?:generate: |serve: )?(mtp: draft|DFlash2 drafter on)"
# strata serve: prompt 4015 tokens = 3 reused + 4012 read in 2210 ms
REQUEST = rf"strata serve: prompt {_NUMBER} tokens = "
# rocBLAS error: Cannot read /opt/rocm/lib/rocblas/library/TensileLibrary.dat ... for GPU arch : gfx1031
_NO_KERNELS = r"Cannot read|Could not load"
# strata: error while loading shared libraries: libhipblas.so.3: cannot open shared object file
_NO_RUNTIME = r"shared libraries|Hip error"


class Refusal(NamedTuple):
    """A line that says why a table was not loaded."""

    blas: Blas
    reason: str
    arch: str | None = None  # of the card, where the line tells
    cause: Cause | None = None


class Start:
    """One start of the engine. Silence means untuned; no summary means unknown, not zero."""

    def __init__(self, place: str = "") -> None:
        self.place = place  # its number in the log, and its date
        self.lines: list[str] = []  # those that told us something, for a report
        self.happened = False  # the log has lines that come with a start, and not only before or after one
        self.cut = False  # a pager has cut the engine's lines short
        self.cards: dict[int, str | None] = {}  # the architecture of each GPU that it names
        self.enabled: list[Enabled] = []  # once or twice for each card
        self.refused: list[Refusal] = []
        self.announced: str | None = None  # what the server or Strata's setup predicted
        self.server_withholds = False  # the server said that it does not use a table that it has
        self.fp16_route: dict[str, bool] = {}  # by architecture
        self.uncovered: dict[Shape, set[int]] = {}  # with the token counts met
        self.launches: int | None = None
        self.fallbacks: int | None = None
        self._idle: set[Blas] = set()  # libraries with a card that launched no tuned kernel
        self._busy: set[Blas] = set()  # and those with a card that did
        self.stopped = False  # a failed launch ended the engine
        self.trouble: Counter[str] = Counter()  # calls that a row's kernel did not serve
        self.library_errors: list[str] = []
        self.pauses: list[int] = []  # by the driver, in milliseconds
        self.paused_in_all = 0  # the engine's own sum, which it gives when it stalls
        self.phrases: set[str] = set()  # that tell of speed switches
        self.pcie_speeds: list[float] = []  # GB/s

    @property
    def mark(self) -> str:
        """What tells this start from others, even in a log without dates that is written anew each time."""
        return (
            f"{self.place} {self.enabled[0].rows} {self.enabled[0].version}" if self.enabled else self.place
        )

    @property
    def archs(self) -> set[str]:
        """The architectures of the cards that its lines name."""
        named = {line.arch for line in self.enabled} | {line.arch for line in self.refused}
        return set(filter(None, [*named, *self.cards.values()]))

    @property
    def enabled_lines(self) -> list[str]:
        """The lines that say that a table was loaded, to be quoted."""
        return [line for line in dict.fromkeys(self.lines) if re.search(_ENABLED, line)]

    @property
    def idle_libraries(self) -> set[Blas]:
        """The libraries whose tables ran nothing.

        With cards of both kinds, each also sums up the library that it does not use.
        """
        has_both_kinds = len({line.blas for line in self.enabled}) > 1
        return self._idle - self._busy if has_both_kinds else self._idle

    @property
    def lacks_runtime(self) -> bool:
        """Whether the first error of a library is that it, or the card, could not be reached."""
        return any(re.search(_NO_RUNTIME, line) for line in self.library_errors[:1])

    @property
    def lacks_kernels(self) -> bool:
        """Whether a library found no kernels for the card."""
        return any(re.search(_NO_KERNELS, line) for line in self.library_errors)

    @property
    def falls_back_rarely(self) -> bool:
        """Whether its summary shows that nearly every call ran a tuned kernel."""
        return self.fallbacks is not None and self.fallbacks * _HARMLESS <= (self.launches or 0)

    @property
    def kernels_fail(self) -> bool:
        """Whether the library refuses most of a table's kernels. A few are refused on healthy hosts too."""
        if self.fallbacks is None:
            return any("unavailable" in kind for kind in self.trouble)
        refused = self.fallbacks if not self.uncovered else min(self.fallbacks, self.trouble.total())
        return bool(self.trouble) and refused > (self.launches or 0)

    def runtime_version(self, blas: Blas) -> str | None:
        """Return the version of a library that the engine says it loaded."""
        refusals = (re.search(_RUNTIME_VERSION, line.reason) for line in self.refused if line.blas is blas)
        versions = [line.version for line in self.enabled if line.blas is blas]
        versions += [found[1] for found in refusals if found]
        valid = r"[0-9]{3,9}" if blas.numbered else r"[0-9][\w.+-]{0,80}"  # it becomes part of file names
        return next((version for version in versions if re.fullmatch(valid, version, re.ASCII)), None)

    def is_on_route(self, line: Enabled) -> bool:
        """Tell whether a card's prompts go through the library of that table, as far as the log shows."""
        wants_fp16 = line.blas is ROCBLAS
        return self.fp16_route.get(line.arch, wants_fp16) == wants_fp16

    def shows_working(self, line: Enabled) -> bool:
        """Tell whether nothing in the log speaks against a table that was loaded."""
        went_wrong = line.blas in self.idle_libraries or self.kernels_fail or self.stopped
        return self.is_on_route(line) and not went_wrong and not self.library_errors

    def read_line(self, opening: str, message: str) -> None:
        """Take in one line, from the words that mark it as the engine's, the server's or a library's."""
        self.happened = self.happened or _shows_a_start(opening, message)
        self.cut = self.cut or message.endswith(CUT_MARKS)
        phrases = phrases_in(opening + message) - self.phrases
        self.phrases |= phrases
        if opening in PHRASES:
            news = False
        elif opening == "prefill gemm: ":
            news = self._read_gemm_line(message)
        elif paused := re.search(_PAUSED_IN_ALL, opening + message):
            self.paused_in_all, news = int(paused[1]), True
        elif opening.startswith("strata "):
            news = self._read_engine_line(message)
        elif "tuning table" in opening:
            self.announced, news = opening + message, True
            self.server_withholds = "not used" in message
        else:
            news = _keep(self.library_errors, f"{opening}{message}", once=True)
        if (news or phrases) and len(self.lines) < 4 * _MAX_ITEMS:
            self.lines.append(opening + message)

    def _read_gemm_line(self, message: str) -> bool:
        if found := re.match(_UNCOVERED, message):
            return self._uncover(*found.groups("f16o"))
        if found := re.match(_ENABLED, message):
            blas = BY_NAME[found[1].lower()]
            return _keep(self.enabled, Enabled(blas, arch=found[3], version=found[4], rows=int(found[2])))
        if found := re.match(_SUMMARY, message):
            self.launches = (self.launches or 0) + int(found[2])
            self.fallbacks = (self.fallbacks or 0) + int(found[3])
            (self._busy if int(found[2]) else self._idle).add(BY_NAME[found[1].lower()])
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
            cause = next((cause for words, cause in _CAUSES.items() if words in found[1]), None)
            blas = HIPBLASLT if "hipBLASEx" in found[2] else ROCBLAS
            return _keep(self.refused, Refusal(blas, found[1], card and (card[1] or card[2]), cause))
        if "tuning table skipped" in message:
            return _keep(self.refused, Refusal(HIPBLASLT, message))
        self.cut = self.cut or _is_part_of_enabled(message)
        return False

    def _read_engine_line(self, message: str) -> bool:
        if found := re.match(_CARD, message):
            self.cards[int(found[1][:4])] = found[2]
        elif found := re.match(_ROUTE, message):
            self.fp16_route[found[1]] = not found[2].startswith("tip")
        elif found := re.match(PAUSE, message):
            is_harmless = found[2] == "between" and int(found[1]) < LONG_PAUSE_MS
            return not is_harmless and _keep(self.pauses, int(found[1]))
        elif found := re.match(_PCIE, message):
            return _keep(self.pcie_speeds, float(found[1]))
        return bool(found)

    def _uncover(self, dtype: str, t: str, *sizes: str) -> bool:
        try:
            case = parse_case([dtype, *sizes, t])
        except BadTable:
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
    """Tell whether a line comes with a start.

    The end of a log does not, nor the server's own output, unless that says that it gives no table.
    """
    if opening == "prefill gemm: ":
        return not any(re.match(later, message) for later in (_UNCOVERED, _SUMMARY, _TROUBLE))
    if opening.startswith("hipBLASLt tuning table"):
        return bool(re.search(_NO_TABLE, message))
    return opening not in ("strata serve: ", *PHRASES)


def _is_part_of_enabled(message: str) -> bool:
    """Tell whether it is a "tuning enabled" line that was cut short.

    `cut` and `docker logs` may leave no mark, and `systemctl status` puts dots in the middle.
    """
    head = re.split(r"\.\.\.|…", message)[0]
    openings = (f"{blas.title} tuning enabled (" for blas in BY_NAME.values())
    return any(opening.startswith(head[: len(opening)]) for opening in openings)


def _keep(items: list[T], item: T, *, once: bool = False) -> bool:
    if len(items) >= _MAX_ITEMS or (once and item in items):
        return False
    items.append(item)
    return True
