"""A run's turn at the files: it has the locks, no signal ends it, and what a killed run left is finished."""

import contextlib
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from strata_setup.errors import BadInput
from strata_setup.facts.common import CommonFacts
from strata_setup.host import users
from strata_setup.host.paths import HostPath
from strata_setup.host.users import Owner
from strata_setup.state.unfinished import read_unfinished
from strata_setup.writer import files, transaction
from strata_setup.writer.files import Replacement
from strata_setup.writer.locks import locked
from strata_setup.writer.transaction import Note


class Turn(NamedTuple):
    note: Note
    owner: Owner | None
    finished: Sequence[HostPath] = ()  # for a killed run
    finished_an_undo: bool = False

    def replace_all(self, replacements: Iterable[Replacement], *, is_undo: bool = False) -> list[HostPath]:
        """Returns the files that changed."""
        changed = [each for each in replacements if each.old != each.new]
        if changed:
            transaction.replace_all(changed, self.owner, self.note._replace(is_undo=is_undo))
        return [each.path for each in changed]


@contextlib.contextmanager
def take_turn(common: CommonFacts, others: Iterable[HostPath] = ()) -> Iterator[Turn]:
    """`others` are the files outside the state folder that are to change. Read what you replace in here."""
    turn = Turn(Note(common.state.unfinished, common.host), writing_as(common))
    folders = [path.resolve().parent for path in others]
    with locked(common.state.path, turn.owner, folders), transaction.uninterrupted():
        files.drop_draft(common.state.unfinished)
        if unfinished := read_unfinished(common.state):
            paths, is_complete = transaction.finish(unfinished, turn.note)
            finished = [path for path in paths if path not in (common.state.ledger, common.state.journal)]
            turn = turn._replace(finished=finished, finished_an_undo=unfinished.is_undo and is_complete)
        yield turn


def writing_as(common: CommonFacts) -> Owner | None:
    """Who gets the new files. Raises `BadInput` if this run may not write."""
    is_inside = common.options.state_dir and common.state.path.tree is common.host.tree
    if not common.host.live and not is_inside:
        raise BadInput(
            "writing under --root needs a --state-dir inside it, where the target will find its tables",
            "add --state-dir ROOT/var/lib/strata-setup",
        )
    config = common.launchers[0].config
    return users.owner_of_new_files(common.host, config.path if config else None)
