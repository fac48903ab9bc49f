"""Which table an architecture gets, and why those ahead of it do not serve."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from strata_setup.blas import HIPBLASLT
from strata_setup.catalog.files import TableFile, distinct
from strata_setup.catalog.shapes import USUAL_MODEL, Model, model_of
from strata_setup.catalog.table import table_name
from strata_setup.engine import model, variables
from strata_setup.engine.model import NO_TABLE_HELPS, Cause, Enabled, Prediction
from strata_setup.host import chips
from strata_setup.host.versions import Library
from strata_setup.planner.draft import Draft, table_from_elsewhere


class Rejected(NamedTuple):
    """A table that does not serve a card."""

    file: TableFile
    cause: Cause


class CarryAttempt(NamedTuple):
    """What came of carrying a table of another build to the installed one."""

    source: TableFile
    carried: TableFile | None = None
    why_not: str = ""


class Fullness(NamedTuple):
    """How much a table covers. The larger is the better."""

    shapes: int  # of the engine's
    rows: int


@dataclass(frozen=True, kw_only=True)
class Match:
    """The search for one architecture's table."""

    arch: str
    library: Library
    model: Model
    best: TableFile | None = None  # the first table that fits
    rejected: Sequence[Rejected] = ()  # those ahead of it
    carry_attempts: Sequence[CarryAttempt] = ()  # the best first
    found_nothing: TableFile | None = None  # a tuning run on this build in which nothing beat the default
    slower: TableFile | None = None  # the table that fits, and that `bench` found slower than none
    logged: Enabled | None = None  # the log shows a table at work that none of our settings gives it
    is_unsafe: bool = False  # a table could reset the GPU, so none is given
    switched_off: bool = False
    hands_off: bool = False  # whatever the library's variables say, we leave as it is

    @property
    def name(self) -> str:
        """The file name that its table has, or would have."""
        return table_name(self.arch, self.library.blas, self.library.version or "")

    @property
    def is_set_elsewhere(self) -> bool:
        """Whether it runs a table that we know only from the log."""
        return bool(self.logged and not (self.best or self.slower))

    @property
    def may_run_another_model(self) -> bool:
        """Whether the user's table has none of the shapes that we only assume, as with a fork's model."""
        is_assumed = self.model is USUAL_MODEL and self.hands_off
        return is_assumed and any(cause is Cause.SHAPES for _, cause in self.rejected[-1:])

    @property
    def gains_little(self) -> bool:
        """Whether owners who tuned this model on such a card and library report next to no gain."""
        is_reported = (
            self.library.version in chips.LITTLE_GAIN.get(self.arch, ()) and self.model is USUAL_MODEL
        )
        return is_reported and not self.hands_off

    @property
    def is_better_without(self) -> bool:
        """Whether a table would gain nothing, or do harm."""
        return bool(self.found_nothing or self.slower or self.is_unsafe)


def match_table(draft: Draft, arch: str, attempts: Sequence[CarryAttempt] = ()) -> Match:
    """Find the first table that fits an architecture."""
    now = by_the_config(draft, arch)
    is_off = draft.choices.off or _is_switched_off(draft, now)
    library = draft.base.libraries[now.blas]
    match = Match(
        arch=arch,
        library=library,
        model=draft.model,
        carry_attempts=attempts,
        switched_off=is_off,
        hands_off=is_off,
    )
    given = _given(draft, now)
    if (logged := _logged(draft, now)) and not _is_another_asked_for(draft, match):
        return replace(match, best=given if arch in draft.base.finds_own_table else None, logged=logged)
    if now.cause in NO_TABLE_HELPS:
        return replace(match, hands_off=True)
    is_unsafe = now.blas is HIPBLASLT and draft.base.cwsr and draft.base.risks_reset(arch)
    if is_unsafe and arch not in draft.choices.tables:
        is_users = now.tuned and not draft.we_set(now.blas.variable) and not draft.we_set(variables.SWITCH)
        return replace(match, hands_off=True) if is_users else replace(match, is_unsafe=True)
    rejected: list[Rejected] = []
    for file in _candidates(draft, match, now, given):
        if file.found_nothing and not file.is_damaged:
            return replace(match, rejected=rejected, found_nothing=file)
        cause = model.judge(draft.base, file, now.blas, arch)
        if not cause:
            is_in_use = given and given.data == file.data and file.origin != "option" and not given.is_damaged
            return replace(match, best=given if is_in_use else file, rejected=rejected)
        rejected.append(Rejected(file, cause))
        if file is given and _user_may_know_better(draft, arch, file, cause):
            return replace(match, rejected=rejected, hands_off=True)
    return replace(match, rejected=rejected)


def without_table(draft: Draft, match: Match) -> Match:
    """Withhold a table that `bench` found slower. One that the user chose or put in place stays."""
    if not match.best or match.best.id in draft.choices.tables.values():
        return match
    variable = match.library.blas.variable
    is_users_path = bool(draft.base.env.get(variable)) and not draft.we_set(variable)
    return replace(match, best=None, slower=match.best, hands_off=match.hands_off or is_users_path)


def with_todays_table(draft: Draft, match: Match) -> Match:
    """Withhold a table that did worse than today's settings: the card keeps the one that it has, or none."""
    withheld, today = without_table(draft, match), model.predict(draft.base, match.arch)
    return replace(match, best=today.file) if withheld.slower and today.tuned else withheld


def is_only_on_request(attempt: CarryAttempt) -> bool:
    """Tell whether a table could be carried, but from a release whose gain may be gone in this one."""
    source, carried = attempt.source, attempt.carried
    is_other_release = carried and carried.parsed.version != source.parsed.version
    return bool(is_other_release and source.parsed.arch in chips.DEFAULTS_CATCH_UP and not is_export(source))


def is_export(file: TableFile) -> bool:
    """Tell whether `--tables` gives a table with its names file, and so asks for it on any build."""
    return file.origin == "option" and bool(file.names)


def exports_to_carry(draft: Draft, match: Match) -> list[TableFile]:
    """List a card's exports, unless it has a table from `--tables` that fits, or the copy of one."""
    copies = _fitting(draft, match, _carried_exports(draft, match))
    return [] if copies or (match.best and match.best.origin == "option") else _exports(draft, match)


def fullest_table(draft: Draft, match: Match) -> TableFile | None:
    """Return the fullest table that would serve, whichever comes first."""
    usual = [file for file in _named_for(draft, match) if file.may_be_picked and _suits(file, match.model)]
    return max(_fitting(draft, match, usual), key=lambda file: fullness(file, match.model), default=None)


def fullness(file: TableFile, model: Model) -> Fullness:
    """Measure a table against a model; where we do not know that model's shapes, against its own."""
    if not file.table:
        return Fullness(0, 0)
    known = model if model.is_known else model_of(file.table)
    return Fullness(len(known.covered_by(file.table)), len(file.rows))


def _suits(file: TableFile, model: Model) -> bool:
    return not file.was_tuned_for_another(model)


def _newly_carried(match: Match) -> list[TableFile]:
    return [
        tried.carried for tried in match.carry_attempts if tried.carried and not is_only_on_request(tried)
    ]


def _exports(draft: Draft, match: Match) -> list[TableFile]:
    return [file for file in draft.tables if is_export(file) and file.parsed.arch == match.arch]


def _carried_exports(draft: Draft, match: Match) -> list[TableFile]:
    exports = [file.id for file in _exports(draft, match)]
    carried = [*_named_for(draft, match), *_newly_carried(match)]
    return [file for file in carried if file.record and file.record.source_id in exports]


def by_the_config(draft: Draft, arch: str) -> Prediction:
    """Predict from the file that we write. What is laid over it is neither ours to change, nor to copy."""
    return model.predict(draft.base._replace(overlays={}), arch)


def _named_for(draft: Draft, match: Match) -> list[TableFile]:
    return [file for file in draft.tables if file.is_named_for(match.arch, match.library)]


def _fitting(draft: Draft, match: Match, files: Iterable[TableFile]) -> list[TableFile]:
    return [file for file in files if not model.judge(draft.base, file, match.library.blas, match.arch)]


def _candidates(draft: Draft, match: Match, now: Prediction, given: TableFile | None) -> list[TableFile]:
    """List the tables to try, in the order of search, each content once."""
    named = _named_for(draft, match)
    if given and now.tuned and draft.base.fit(given, match.arch).is_unread:
        named = [file for file in named if _is_wanted_unchecked(draft, match, file, given)]
    usual = [file for file in named if file.may_be_picked and _suits(file, match.model)]
    own = [file for file in named if _suits(file, match.model)]
    replaced = {digest for file in own if file.record for digest in file.record.replaces}
    options = [*(file for file in usual if file.origin == "option"), *_carried_exports(draft, match)]
    users_pick = [given] if given and _is_users_pick(draft, given) else []
    ranked = [
        *(file for file in options if file.sha256 not in replaced),
        *(
            file
            for file in [*named, *filter(None, [given])]
            if file.id == draft.choices.tables.get(match.arch)
        ),
        *(file for file in users_pick if file.sha256 not in replaced),
        *(file for file in usual if file.is_users_work and not _is_lapsed_failure(file, match.library)),
        *options,
        *users_pick,
        *_published(draft, match, now, given, usual),
        *(file for file in usual if file.is_kept and not file.found_nothing),
        *_newly_carried(match),
    ]
    return distinct(ranked)


def _is_wanted_unchecked(draft: Draft, match: Match, file: TableFile, given: TableFile) -> bool:
    """Tell whether a table may replace the one in use while the kernel index cannot be read.

    Any other may be the very misfit that the one in use was chosen over.
    """
    was_carried_here = given.record and given.record.source_id == file.id
    is_asked_for = file.origin == "option" or file.id == draft.choices.tables.get(match.arch)
    return file.was_tuned_on(match.library) or (is_asked_for and not was_carried_here)


def _published(
    draft: Draft, match: Match, now: Prediction, given: TableFile | None, files: Sequence[TableFile]
) -> list[TableFile]:
    """List the engine's tables, then ours.

    The one in use stays, unless it is a less full one of these, or was carried and another is known to fit.
    """
    published = [file for file in files if file.origin in ("engine", "shipped")]
    if not given:
        return published
    if draft.choices.is_makeshift and given.provenance in ("engine", "shipped"):
        return [*published, given]
    for best in _fitting(draft, match, published)[:1]:
        is_fuller = given.provenance in ("engine", "shipped") and fullness(best, match.model) > fullness(
            given, match.model
        )
        is_first_hand = given.provenance == "carried" and draft.base.fit(best, match.arch).ids == "fit"
        if not now.has_bad_file and (is_fuller or is_first_hand):
            return [best, given]
    return [given, *published]


def _given(draft: Draft, now: Prediction) -> TableFile | None:
    """Return the table that the engine tries for this card, unless it is another card's own."""
    table = now.file.table if now.file else None
    return None if table and table.arch != now.arch and table.arch in draft.served else now.file


def _logged(draft: Draft, now: Prediction) -> Enabled | None:
    if now.arch in draft.base.finds_own_table and now.tuned:
        return model.expected_line(draft.base, now.arch)
    is_off_since = draft.log and draft.log.outdated and _is_switched_off(draft, now)
    return None if is_off_since else table_from_elsewhere(draft, now.arch)


def _is_another_asked_for(draft: Draft, match: Match) -> bool:
    """Tell whether the user has asked for a table, which may then take the place of one that works."""
    has_own = any(file.origin == "option" or file.is_users_work for file in _named_for(draft, match))
    is_chosen = match.arch in draft.choices.tables or bool(_exports(draft, match))
    return has_own or is_chosen or draft.options.on or draft.choices.off or bool(draft.options.table_mode)


def _user_may_know_better(draft: Draft, arch: str, file: TableFile, cause: Cause) -> bool:
    """Tell whether a table that we see no use in stays, since we cannot prove the user wrong.

    Their engine may read a newer format, their model have other shapes, or their build share a sibling's ids.
    """
    if not draft.model.is_known and file.provenance == "config" and file.table:  # none of ours can stand in
        return True
    is_unproven = cause is Cause.SIBLING and draft.base.fit(file, arch).ids == "unchecked"
    if cause is Cause.SHAPES or is_unproven:
        return file.is_for_another_model or _is_users_pick(draft, file)
    return cause is Cause.NEWER


def _is_users_pick(draft: Draft, given: TableFile) -> bool:
    """Tell whether the user, or Strata's setup, put this table in place. We may improve on our own picks."""
    if given.provenance == "config" or given.is_from_option:
        return True
    variable = given.table.blas.variable if given.table else ""
    value = draft.base.env.get(variable)
    # We write the shell's path into a config, which does not make it our pick. An env file sets the shell's.
    is_the_shells = value == draft.shell.get(variable) and not draft.env_file
    is_ours = value == draft.record.variables.get(variable) and not is_the_shells
    return bool(value) and not is_ours and not given.is_in_state


def _is_lapsed_failure(file: TableFile, library: Library) -> bool:
    return file.found_nothing and file.is_for_another_build(library)


def _is_switched_off(draft: Draft, now: Prediction) -> bool:
    """Tell whether a setting of the user's says "no table".

    The server honours `"hipblaslt_table": false` only for packages. We do for any engine.
    """
    env = draft.base.env
    if now.cause is Cause.OPTED_OUT:
        return True
    if draft.options.on:
        return False
    if now.blas is not HIPBLASLT:  # --off may have been given with another state folder, as beside a unit
        return variables.fp16_route(env) is False or variables.OFF.items() <= draft.written.items()
    if env.get(HIPBLASLT.variable):  # a path beats the switch
        return False
    by_key = bool(draft.config and draft.config.hipblaslt_table is False)
    return variables.switch(env) is False or (by_key and not env.get(variables.SWITCH))
