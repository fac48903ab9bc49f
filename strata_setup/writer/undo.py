"""Taking the last write back."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from strata_setup.engine import variables
from strata_setup.engine.variables import SWITCH
from strata_setup.facts.common import CommonFacts
from strata_setup.findings import Finding, note
from strata_setup.fixes import UNDO
from strata_setup.host.paths import HostPath
from strata_setup.state.journal import Entry, Journal, ledger_after, read_journal, read_ledger
from strata_setup.state.ledger import Ledger, Line, key
from strata_setup.writer.changes import Change, paths_of
from strata_setup.writer.files import Replacement, stored
from strata_setup.writer.reverting import reverted
from strata_setup.writer.turn import take_turn, writing_as

Writes = list[list[Entry]]


class Undone(NamedTuple):
    changes: Sequence[Change] = ()
    findings: Sequence[Finding] = ()


def undo(common: CommonFacts, wrote: Callable[[Sequence[HostPath]], None]) -> Undone:
    writing_as(common)
    nothing = Undone(
        findings=[note("nothing-to-undo", f"{common.state.path} has no record of such a write.")]
    )
    known = [entry.file(common.host) for write in read_journal(common.state) for entry in write]
    if not known and not common.unfinished:
        return nothing
    with take_turn(common, known) as turn:
        wrote(turn.finished)
        if turn.finished_an_undo:
            return Undone([], [note("write-unfinished", "An undo that had been killed is now finished.")])
        writes = read_journal(common.state)
        at = next((at for at in reversed(range(len(writes))) if _is_meant(common, writes[at])), None)
        passed_over = list(_later_outputs(common, writes if at is None else writes[at + 1 :]))
        if at is None:
            return Undone([], [*nothing.findings, *passed_over])
        outcomes, books = _take_back(common, writes, at)
        undone = [each for each in outcomes if isinstance(each, Change)]
        turn.replace_all([*(change.file for change in undone), *books], is_undo=True)
        wrote(paths_of(undone))
    findings = [*passed_over, *(each for each in outcomes if isinstance(each, Finding))]
    if not any(entry.edits or entry.sha256 for entry in writes[at]):
        findings.append(
            note("choice-undone", "That write changed only a remembered choice, which is taken back.")
        )
    return Undone(undone, findings)


def _named(common: CommonFacts) -> list[HostPath] | None:
    """Where options name an engine, a config or an output, only its files count."""
    if common.output:
        return [common.output]
    if not (common.options.engine or common.options.config):
        return None
    return [each.config.path if each.config else common.state.env_file for each in common.launchers]


def _is_named(common: CommonFacts, entry: Entry) -> bool:
    named = _named(common)
    return named is None or any(map(entry.file(common.host).same, named))


def _is_meant(common: CommonFacts, write: Sequence[Entry]) -> bool:
    if settings := [entry for entry in write if entry.kind != "copy"]:
        return any(_is_named(common, entry) for entry in settings)
    # The first release could write copies alone.
    tunings = [each.engine.tuning for each in common.launchers if each.engine]
    return _named(common) is None or any(entry.file(common.host).parent in tunings for entry in write)


def _later_outputs(common: CommonFacts, writes: Writes) -> Iterator[Finding]:
    """The journal does not say which engine an env file was written for."""
    files = [entry.file(common.host) for write in writes for entry in write if entry.kind == "env"]
    for file in files[-1:] if not common.output else ():
        message = f"A later write went to {file}, which stays as it is."
        yield note("undo-skipped", message, UNDO.plus("--output", file.local))


def _take_back(
    common: CommonFacts, writes: Writes, at: int
) -> tuple[list[Change | Finding], list[Replacement]]:
    """Settings go back first, so that none ever names a copy that is gone."""
    host, ledger = common.host, read_ledger(common.host, common.state)
    chosen = [entry for entry in writes[at] if entry.kind != "copy" and _is_named(common, entry)]
    staying = [entry for entry in writes[at] if entry not in chosen]
    if all(entry.kind == "copy" for entry in staying):
        copies, staying = staying, []
    else:  # the copies of this write serve another of its configs too
        copies = []
    remaining = [write for write in (*writes[:at], staying, *writes[at + 1 :]) if write]
    earlier = ledger_after(host, writes[:at])
    released = [name for entry in chosen for name in (entry.line_after.copies if entry.line_after else ())]
    ledger = ledger.updated(
        {key(entry.file(host)): _line_before(common, entry, ledger, earlier) for entry in chosen}
    )
    outcomes = [each for entry in reversed(chosen) for each in reverted(host, entry)]
    needed, is_shared = _needed_copies(ledger, remaining), _others_look_in_tuning(common, chosen)
    for entry in (*copies, *_left_over(common, released, ledger, [*remaining, copies])):
        name = key(entry.file(host))
        is_replacement = entry.before is not None  # of an earlier copy, which then serves as it did before
        if is_replacement or not chosen or not (name in needed or is_shared):
            outcomes += reverted(host, entry)
            ledger = ledger.updated({name: _line_before(common, entry, ledger, earlier)})
    return outcomes, [
        stored(common.state.ledger, ledger),
        stored(common.state.journal, Journal(writes=remaining)),
    ]


def _needed_copies(ledger: Ledger, writes: Writes) -> set[str]:
    """By any file now, or after a further undo."""
    lines = [*ledger.files.values(), *(entry.line_before for write in writes for entry in write)]
    return {name for line in lines if line for name in line.copies}


def _others_look_in_tuning(common: CommonFacts, chosen: Sequence[Entry]) -> bool:
    """A config that the user has copied or renamed needs our copies too, and the ledger does not know it."""
    undone = [entry.file(common.host) for entry in chosen if entry.kind == "config"]
    beside = (file for config in undone for file in config.parent.glob("strata-*.json"))
    others = (file.peek_json().get("env") for file in beside if not any(map(file.same, undone)))
    return any(variables.switch({SWITCH: str(env.get(SWITCH))}) for env in others if isinstance(env, dict))


def _left_over(common: CommonFacts, names: Sequence[str], ledger: Ledger, writes: Writes) -> Iterator[Entry]:
    """Copies whose own write has been taken back, and which stayed for the sake of the files now undone."""
    journaled = {key(entry.file(common.host)) for write in writes for entry in write}
    for name in dict.fromkeys(names):
        if name not in journaled and (line := ledger.files.get(name)):
            is_outside = common.host.path(name).tree is not common.host.tree
            yield Entry(path=name, kind="copy", outside_root=is_outside, sha256=line.sha256, line_after=line)


def _line_before(common: CommonFacts, entry: Entry, ledger: Ledger, earlier: Ledger) -> Line | None:
    """A table that `tables use` chose stays chosen: no write made that choice."""
    file = entry.file(common.host)
    line, now = entry.line_before if entry.line_after else earlier.line(file), ledger.line(file)
    pins = now.choices.tables if now else {}
    if not line and not pins:
        return None
    line = line or Line(kind=entry.kind)
    return replace(line, choices=replace(line.choices, tables=pins))
