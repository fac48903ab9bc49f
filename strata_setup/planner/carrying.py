"""Which tables of other builds and of sibling chips to carry to a card, and which copy is the best."""

from collections.abc import Iterable

from strata_setup.blas import HIPBLASLT
from strata_setup.catalog.files import TableFile, distinct, known_names
from strata_setup.engine.model import NO_TABLE_HELPS, Cause
from strata_setup.host import chips
from strata_setup.planner.draft import Draft
from strata_setup.planner.tables import (
    CarryAttempt,
    Fullness,
    Match,
    by_the_config,
    exports_to_carry,
    fullness,
    is_export,
    is_only_on_request,
)


def tables_to_carry(draft: Draft, match: Match) -> list[TableFile]:
    """List the tables that are worth carrying to a card, the best first.

    Where a table fits, only an export in a `--tables` folder is.
    """
    now = by_the_config(draft, match.arch)
    if match.logged or match.is_unsafe:
        return []
    if match.library.blas is not HIPBLASLT or now.cause in (*NO_TABLE_HELPS, Cause.OPTED_OUT):
        return []
    is_settled = match.best or match.found_nothing
    sources = exports_to_carry(draft, match) if is_settled else [*draft.tables, *filter(None, [now.file])]
    worthy = (file for file in sources if _is_worth_it(draft, match, file))
    return distinct(sorted(worthy, key=lambda file: _rank(draft, match, file, file)))


def ends_the_search(attempt: CarryAttempt) -> bool:
    """Tell whether a table was carried whole and may be given, so that those behind it cannot be better."""
    is_whole = attempt.carried and len(attempt.carried.rows) == len(attempt.source.rows)
    return bool(is_whole) and not is_only_on_request(attempt)


def best_first(draft: Draft, match: Match, attempts: Iterable[CarryAttempt]) -> list[CarryAttempt]:
    return sorted(
        attempts, key=lambda tried: _rank(draft, match, tried.source, tried.carried or tried.source)
    )


def _is_worth_it(draft: Draft, match: Match, file: TableFile) -> bool:
    if not file.table or file.table.blas is not HIPBLASLT or file.retired or file.is_damaged:
        return False
    if file.id == draft.choices.tables.get(match.arch):
        return True
    are_siblings = file.table.arch in chips.SHARE_KERNELS and match.arch in chips.SHARE_KERNELS
    if file.table.arch != match.arch and not are_siblings:
        return False
    is_for_another = file.is_for_another_model or file.was_tuned_for_another(match.model)
    is_its_own = file.record and file.record.model == match.model.arch and not match.model.is_known
    return bool(fullness(file, match.model).shapes or is_its_own) and not is_for_another


def _rank(draft: Draft, match: Match, source: TableFile, result: TableFile) -> tuple[int, ...]:
    """Rank a table by what carrying has left of it, or at best will. The lowest is the best."""
    table, names = source.parsed, known_names(source, draft.tables)
    is_own = source.is_users_work or source.provenance in ("config", "option")
    is_for_this_version = (
        table.name == match.name and names and (not names.inferred or _is_longest(draft, source))
    )
    preferences = (
        2 * len(result.parsed.shapes) >= len(table.shapes),
        table.arch == match.arch,
        is_export(source),
        _is_chosen(draft, match, source),
        _is_in_use(draft, match, source),
        is_own,
        source.provenance != "carried" or (is_own and not (source.record and source.record.lost)),
        is_for_this_version and result.parsed.shapes == table.shapes,  # so that the same kernels run on
        chips.are_family(table.arch, match.arch),
    )
    # The user's own tables go by version, and then by date.
    size = Fullness(0, 0) if source.is_users_work else fullness(result, match.model)
    distance = abs(int(table.version) - int(match.library.version or 0))
    return *(not preference for preference in preferences), -size.shapes, -size.rows, distance


def _is_longest(draft: Draft, file: TableFile) -> bool:
    own = (other for other in draft.tables if other.table and other.table.arch == file.parsed.arch)
    return all(len(other.rows) <= len(file.rows) for other in own)


def _is_chosen(draft: Draft, match: Match, file: TableFile) -> bool:
    """Tell whether the user chose this table or a carried copy of it, which may have lost shapes."""
    chosen = draft.choices.tables.get(match.arch)
    copies = (copy.id for copy in draft.tables if copy.record and copy.record.source_id == file.id)
    return chosen in (file.id, *copies)


def _is_in_use(draft: Draft, match: Match, file: TableFile) -> bool:
    """Tell whether a card runs this table or a carried copy of it. A published one may give way."""
    given = by_the_config(draft, match.arch).file
    if not given or given.provenance in ("shipped", "engine"):
        return False
    return file.id in (given.id, given.record and given.record.source_id)
