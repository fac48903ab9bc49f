"""The commands and their own options. Each imports its work late, so that none pays for another's."""

import copy
from collections.abc import Sequence
from typing import Annotated

import typer

from strata_setup import __version__
from strata_setup.cli.session import Session
from strata_setup.cli.shared import shared_options
from strata_setup.errors import BadInput, Exit

app = typer.Typer(name="strata-setup", context_settings={"help_option_names": ["-h", "--help"]})
tables = typer.Typer(help="List, validate or keep tuning tables.")

WriteEnv = Annotated[bool, typer.Option("--write-env", help="Write the run configs, or else an env file.")]


def _version(asked: bool) -> None:
    if asked:
        print(f"strata-setup {__version__}")
        raise typer.Exit


@app.callback(invoke_without_command=True)
@shared_options
def root(
    session: Session,
    save_answers: Annotated[
        str | None, typer.Option(metavar="FILE", help="Save the answers, for --answers.")
    ] = None,
    version: Annotated[
        bool, typer.Option("--version", callback=_version, is_eager=True, help="Print the version.")
    ] = False,
) -> Exit:
    """Get every AMD card of a Strata host onto a GEMM tuning table that fits.

    With no command: the wizard on a terminal, and `configure` off one.
    """
    from strata_setup.cli import configure, wizard

    if not session.on_terminal:
        _save(session, save_answers)  # first, so that a failure is the one JSON document
        return configure.configure(session)
    code = wizard.wizard(session)
    _save(session, save_answers)
    return code


def _save(session: Session, file: str | None) -> None:
    if file:
        from strata_setup.cli import answers

        answers.save(file, session.values)


@app.command("detect")
@shared_options
def detect(session: Session) -> Exit:
    """Show the cards, the ROCm installs and the state of each card's table."""
    from strata_setup.cli import configure

    return configure.detect(session)


@app.command("configure")
@shared_options
def configure_(
    session: Session,
    write_env: WriteEnv = False,
    tune: Annotated[
        bool, typer.Option("--tune", help="With --write-env: first tune what is missing.")
    ] = False,
    undo: Annotated[bool, typer.Option("--undo", help="Take back the last write.")] = False,
) -> Exit:
    """Show the plan and the change it would make; with --write-env, make it."""
    from strata_setup.cli import configure

    if undo and tune:
        raise BadInput("--undo and --tune do not go together")
    return configure.undo(session) if undo else configure.configure(session, write_env=write_env, tune=tune)


@app.command("tune-missing")
@shared_options
def tune_missing(
    session: Session,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only show what would be tuned.")] = False,
    write_env: WriteEnv = False,
    force: Annotated[bool, typer.Option("--force", help="Also tune a card that has a table.")] = False,
    from_log: Annotated[
        str | None, typer.Option(metavar="FILE|-", help="Add rows for what this log shows uncovered.")
    ] = None,
    verify: Annotated[
        bool, typer.Option("--verify", help="Run the rows of the table in use, and judge them.")
    ] = False,
    case: Annotated[
        list[str] | None,
        typer.Option(metavar="[TYPE,]T,N,K,LDY", help="Tune only this; rocBLAS's have no type. Repeatable."),
    ] = None,
    tokens: Annotated[
        str | None, typer.Option(metavar="T,T", help="The token counts to tune each shape at.")
    ] = None,
    min_gain: Annotated[float, typer.Option(help="What a rocBLAS solution must gain to get a row.")] = 1.05,
) -> Exit:
    """Make a table for each selected card that has none."""
    from strata_setup.cli import tuning
    from strata_setup.tuner import cases
    from strata_setup.tuner.tasks import Request

    if not 1 <= min_gain <= 100:
        raise BadInput(f"--min-gain is {min_gain}, expected a ratio of 1 or more, such as 1.05")
    given, counts = (
        [cases.given_case(text) for text in case or ()],
        cases.given_tokens(tokens) if tokens else (),
    )
    request = Request(session.values.get("tuner"), force, verify, given, counts, min_gain)
    return tuning.tune_missing(session, request, dry_run=dry_run, write_env=write_env, log=from_log)


@app.command("check")
@shared_options
def check_(
    session: Session,
    log: Annotated[
        str | None, typer.Option(metavar="FILE|-", help="Judge the engine's last start in this log.")
    ] = None,
) -> Exit:
    """Is the config still right for this host? Writes nothing, and suits a pre-start hook."""
    from strata_setup.cli import check

    return check.check(session, log)


@app.command("report")
@shared_options
def report_(
    session: Session,
    output: Annotated[
        str | None, typer.Option(metavar="FILE", help="Default: strata-setup-report.tar.gz.")
    ] = None,
) -> Exit:
    """Write a redacted copy of what was read, for a bug report."""
    from strata_setup.cli import report

    return report.report(session, output)


@tables.command("list")
@shared_options
def list_tables(session: Session) -> Exit:
    """Show every table that can be found, and why it does or does not serve this host."""
    from strata_setup.cli.tables import list_tables

    return list_tables(session)


@tables.command("check")
@shared_options
def check_tables(session: Session, files: Annotated[list[str], typer.Argument(metavar="FILE...")]) -> Exit:
    """Validate tables: grammar, name against header, ids against the installed build, and gaps."""
    from strata_setup.cli.tables import check_tables

    return check_tables(session, files)


@tables.command("add")
@shared_options
def add_table(session: Session, file: Annotated[str, typer.Argument(metavar="FILE")]) -> Exit:
    """Keep a valid table in the state folder, under its right name."""
    from strata_setup.cli.tables import add_table

    return add_table(session, file)


app.add_typer(tables, name="tables")


def app_for(arguments: Sequence[str]) -> typer.Typer:
    """typer builds every command's options at each start. Where one is named, spare it the others."""
    named = [command for command in app.registered_commands if command.name in arguments[:1]]
    if not named:
        return app
    narrowed = copy.copy(app)
    narrowed.registered_commands, narrowed.registered_groups = named, []
    return narrowed
