"""Replacing several files so that all are old or all are new, whatever happens meanwhile.

A failure puts back what was replaced. A signal waits until the end. A kill leaves the intent log, from which
the next run finishes the write.
"""

import contextlib
import errno
import os
from collections.abc import Callable, Iterable, Iterator, Sequence

from strata_setup.errors import BadInput, SetupError
from strata_setup.facts.sharing import users_of, with_their_likes
from strata_setup.findings import some_of
from strata_setup.host import users
from strata_setup.host.paths import HostPath, digest
from strata_setup.host.process import uninterrupted
from strata_setup.host.users import Owner
from strata_setup.planning import HostPlan
from strata_setup.state.ledger import IntentLog, Step
from strata_setup.state.load import read_intent_log, read_ledger
from strata_setup.writer import files
from strata_setup.writer.files import Replacement


class Transaction:
    """A run's access to the state folder and the files that it records. `transaction` opens one.

    Every write of a config, an env file, a table or a record passes through `replace_all`, which knows the
    root and the other configs.
    """

    def __init__(self, plan: HostPlan, meant: Sequence[HostPath]) -> None:
        self._plan, self._host, self._state = plan, plan.host, plan.state
        self._meant, self.owner = meant, new_files_owner(plan)
        self.finished: list[HostPath] = []  # for a killed run
        self.finished_an_undo = False

    def replace_all(self, replacements: Iterable[Replacement], *, is_undo: bool = False) -> list[HostPath]:
        """Replace files in their order, and return those that changed."""
        changed = [file for file in replacements if file.old != file.new]
        for file in changed:
            if not is_undo:  # which reaches only what an earlier write was let through to
                self._require_within_root(file.path)
            self._require_unshared(file, [*self._meant, *(other.path for other in changed)])
        steps = [
            Step(
                path=str(file.path),
                outside_root=file.path.tree is not self._host.tree,
                old_sha256=_digest(file.old),
                remove=file.new is None,
            )
            for file in changed
        ]

        def log_intent(committed: bool) -> None:
            log = IntentLog(steps=steps, is_undo=is_undo, committed=committed)
            with _explained(file := files.stored(self._state.intent_log, log)):
                files.write_draft(file, self.owner)
                files.put_in_place(file.path, remove=False)

        if changed:
            try:
                replace_all(changed, self.owner, log_intent)
            finally:
                self._drop_intent_log()
        return [file.path for file in changed]

    def finish_killed_run(self) -> None:
        """Complete what a killed run had committed to, but for files that have changed since.

        An undo stops at such a file. Its records come last, so that they then still tell what to take back.
        """
        log = read_intent_log(self._state) or IntentLog(steps=[])
        self.finished_an_undo = log.is_undo and log.committed
        for step in log.steps if log.committed else ():
            if not log.is_undo:
                self._require_within_root(step.file(self._host))
            file = files.replacement(step.file(self._host), None)
            is_waiting = file.old is not None if step.remove else os.path.exists(files.draft_name(file.path))
            if is_waiting and _digest(file.old) == step.old_sha256:
                with _explained(file):
                    files.put_in_place(file.path, remove=step.remove)
                self.finished += [] if file.path in (self._state.ledger, self._state.journal) else [file.path]
            elif is_waiting and log.is_undo:
                self.finished_an_undo = False
                break
        for step in log.steps:
            files.drop_draft(step.file(self._host))
        self._drop_intent_log()

    def _require_within_root(self, path: HostPath) -> None:
        """Refuse a file outside `--root`, unless the command line names it there as one to write."""
        options = self._plan.options
        named = (
            self._host.locate(place) for place in (options.engine, options.config, options.output) if place
        )
        if path.tree is not self._host.tree and not any(map(path.is_within, named)):
            message = f"{path} lies outside --root, and no option names it. Nothing was changed"
            raise BadInput(message, "if you mean it, name it with --output, --config or --engine")

    def _require_unshared(self, file: Replacement, meant: Sequence[HostPath]) -> None:
        """Refuse to replace or remove a table that a config uses which the write is not meant for."""
        if file.old is None or not file.path.name.endswith(".txt") or (file.new or b"").startswith(file.old):
            return
        ledger = read_ledger(self._host, self._state)
        content = with_their_likes(self._host, self._plan, ledger, meant) if file.new else meant
        if others := users_of(self._host, self._plan, ledger, file.path, but=content):
            raise SetupError(f"{file.path} is used by {some_of(others)}. Nothing was changed", "run again")

    def _drop_intent_log(self) -> None:
        """Remove the intent log. It goes last: while a draft is left, something must say where."""
        files.drop_draft(self._state.intent_log)
        with contextlib.suppress(OSError):
            os.unlink(self._state.intent_log.local)


@contextlib.contextmanager
def transaction(plan: HostPlan, meant: Sequence[HostPath] = ()) -> Iterator[Transaction]:
    """Take the locks, hold back signals, and finish what a killed run left. Read what you replace in here.

    `meant` are the files outside the state folder that the write is for.
    """
    opened = Transaction(plan, meant)
    with (
        files.locked(plan.state.path, opened.owner, [path.resolve().parent for path in meant]),
        uninterrupted(),
    ):
        opened.finish_killed_run()
        yield opened


def new_files_owner(plan: HostPlan) -> Owner | None:
    """Say who gets the new files. Raises `BadInput` if this run may not write."""
    is_inside = plan.options.state_dir and plan.state.path.tree is plan.host.tree
    if not plan.host.live and not is_inside:
        raise BadInput(
            "writing under --root needs a --state-dir inside it, where the target will find its tables",
            "add --state-dir ROOT/var/lib/strata-setup",
        )
    config = plan.discovered[0].config
    return users.owner_of_new_files(plan.host, config.path if config else None)


def replace_all(
    replacements: Sequence[Replacement],
    owner: Owner | None,
    log_intent: Callable[[bool], None] = lambda committed: None,
) -> None:
    """Replace files in their order, or none of them. Files that no record tells of need no intent log."""
    files.validate(replacements)
    done: list[Replacement] = []
    with uninterrupted():
        try:
            log_intent(False)
            for file in replacements:
                with _explained(file):
                    files.write_draft(file, owner)
            log_intent(True)
            for file in replacements:  # first all, so that hardly ever anything needs to be put back
                _require_unchanged(file)
            for file in replacements:
                _require_unchanged(file)
                with _explained(file):
                    files.put_in_place(file.path, remove=file.new is None)
                done.append(file)
        except BaseException:
            _put_back(done, owner)
            raise
        finally:
            for file in replacements:
                files.drop_draft(file.path)


def _put_back(done: Sequence[Replacement], owner: Owner | None) -> None:
    for file in (file._replace(old=file.new, new=file.old) for file in reversed(done)):
        with contextlib.suppress(OSError):
            files.write_draft(file, owner)
            files.put_in_place(file.path, remove=file.new is None)


def _require_unchanged(file: Replacement) -> None:
    if files.replacement(file.path, None).old != file.old:
        raise SetupError(f"{file.path} was saved by someone else just now. Nothing was changed", "run again")


@contextlib.contextmanager
def _explained(file: Replacement) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        cause = "it is a mount point" if error.errno == errno.EBUSY else error.strerror
        raise SetupError(f"cannot write {file.path}: {cause}. Nothing was changed", file.fix) from error


def _digest(data: bytes | None) -> str | None:
    return None if data is None else digest(data)
