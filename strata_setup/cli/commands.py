"""The commands and their own options. Each imports its work late, so that none pays for another's."""

from typing import Annotated

import typer

from strata_setup import __version__
from strata_setup.cli.session import Session
from strata_setup.errors import BadInput, Exit


def print_version(asked: bool) -> None:
    if asked:
        print(f"strata-setup {__version__}")
        raise typer.Exit


def _flag(name: str, meaning: str) -> typer.models.OptionInfo:
    option: typer.models.OptionInfo = typer.Option(name, help=meaning)
    return option


def _value(metavar: str, meaning: str) -> typer.models.OptionInfo:
    option: typer.models.OptionInfo = typer.Option(metavar=metavar, help=meaning)
    return option


Version = Annotated[
    bool, typer.Option("--version", callback=print_version, is_eager=True, help="Print the version.")
]
WriteEnv = Annotated[bool, _flag("--write-env", "Write the run configs, or else an env file.")]


def wizard(
    session: Session,
    words: Annotated[list[str] | None, typer.Argument(hidden=True)] = None,
    save_answers: Annotated[str | None, _value("FILE", "Save the answers, for --answers.")] = None,
    version: Version = False,
) -> Exit:
    """What runs with no command: the wizard on a terminal, and `configure` off one."""
    from strata_setup.cli import answers, configure, wizard

    if words:
        raise BadInput(
            f"options come after the command, and {words[0]!r} stands behind one", "strata-setup --help"
        )
    if session.on_terminal:
        code = wizard.wizard(session)
    if save_answers:  # off a terminal first, so that a failure is the one JSON document
        answers.save(save_answers, session.values)
    return code if session.on_terminal else configure.configure(session)


def detect(session: Session) -> Exit:
    """Show the cards, ROCm, and each card's table."""
    from strata_setup.cli import configure

    return configure.detect(session)


def configure(
    session: Session,
    write_env: WriteEnv = False,
    tune: Annotated[bool, _flag("--tune", "With --write-env: first tune what is missing.")] = False,
    undo: Annotated[bool, _flag("--undo", "Take back the last write.")] = False,
    off: Annotated[bool, _flag("--off", "Run the engine with no table, until --on.")] = False,
    on: Annotated[bool, _flag("--on", "Run it with its table again.")] = False,
) -> Exit:
    """Show what should change; with --write-env, change it."""
    from strata_setup.cli import configure

    if undo and (tune or off or on):
        raise BadInput("--undo does not go together with --tune, --off or --on")
    session.values |= {"off": off, "on": on}
    return configure.undo(session) if undo else configure.configure(session, write_env=write_env, tune=tune)


def tune_missing(
    session: Session,
    dry_run: Annotated[bool, _flag("--dry-run", "Only show what would be tuned.")] = False,
    write_env: WriteEnv = False,
    force: Annotated[bool, _flag("--force", "Also tune a card that has a table.")] = False,
    budget: Annotated[float, _value("SECONDS", "How long the built-in tuner may search further.")] = 120,
    from_log: Annotated[str | None, _value("FILE|-", "Add rows for what this log shows uncovered.")] = None,
    shapes: Annotated[str | None, _value("FILE", "Tune the shapes in this YAML file or table.")] = None,
    verify: Annotated[bool, _flag("--verify", "Run the rows of the table in use, and judge them.")] = False,
    case: Annotated[
        list[str] | None, _value("[TYPE,]T,N,K,LDY", "Tune this, and add it. Repeatable.")
    ] = None,
    tokens: Annotated[str | None, _value("T,T", "The token counts to tune each shape at.")] = None,
    min_gain: Annotated[float, _value("RATIO", "What a rocBLAS kernel must gain to get a row.")] = 1.05,
) -> Exit:
    """Make a table for each card that has none."""
    from strata_setup.cli import tuning
    from strata_setup.tuner.cases import given_case, given_tokens
    from strata_setup.tuner.request import Request

    request = Request(
        tuner=session.values.get("tuner"),
        dry_run=dry_run,
        write_env=write_env,
        force=force,
        verify=verify,
        from_log=from_log,
        shapes=shapes,
        cases=[given_case(text) for text in case or ()],
        tokens=given_tokens(tokens) if tokens else (),
        min_gain=min_gain,
        budget=budget,
    )
    return tuning.tune_missing(session, request)


def check(
    session: Session,
    log: Annotated[str | None, _value("FILE|-", "Judge the engine's last start in this log.")] = None,
) -> Exit:
    """Is each card still tuned? Writes nothing."""
    from strata_setup.cli import check

    return check.check(session, log)


def bench(
    session: Session,
    dry_run: Annotated[bool, _flag("--dry-run", "Only show what would be run.")] = False,
    tokens: Annotated[str | None, _value("T,T", "The sizes of the prompts, such as 4K,16K.")] = None,
    runs: Annotated[int | None, _value("N", "How many samples of each size to take (5).")] = None,
    url: Annotated[str | None, _value("URL", "Measure a server that is running already.")] = None,
    arm: Annotated[str | None, _value("plain|table", "With --url: whether that server has a table.")] = None,
) -> Exit:
    """Measure Strata's speed without and with the table."""
    from strata_setup.cli import bench

    return bench.bench(session, bench.request_of(tokens, runs, dry_run, url, arm))


def report(
    session: Session,
    file: Annotated[str | None, typer.Option("--output", metavar="FILE", help="The archive's name.")] = None,
) -> Exit:
    """Pack a redacted copy of what was read, for a bug report."""
    from strata_setup.cli import report

    return report.report(session, file)


def list_tables(session: Session) -> Exit:
    """Show every table, and whether it serves this host."""
    from strata_setup.cli import tables

    return tables.list_tables(session)


def check_tables(session: Session, files: Annotated[list[str], typer.Argument(metavar="FILE...")]) -> Exit:
    """Say whether the engine would take these, and gain."""
    from strata_setup.cli import tables

    return tables.check_tables(session, files)


def add_table(
    session: Session,
    file: Annotated[str, typer.Argument(metavar="FILE")],
    from_rocm: Annotated[
        str | None, _value("DIR", "Its ids are those of this ROCm: carry it to yours.")
    ] = None,
) -> Exit:
    """Keep a table in your library."""
    from strata_setup.cli import tables

    return tables.add_table(session, file, from_rocm)


def use_table(session: Session, table: Annotated[str, typer.Argument(metavar="ID|FILE")]) -> Exit:
    """Choose a table, from the next write on."""
    from strata_setup.cli import tables

    return tables.use_table(session, table)


def remove_table(session: Session, table: Annotated[str, typer.Argument(metavar="ID")]) -> Exit:
    """Drop a kept table that no config uses."""
    from strata_setup.cli import tables

    return tables.remove_table(session, table)


def export_table(session: Session, folder: Annotated[str, typer.Argument(metavar="DIR")]) -> Exit:
    """Prepare the table in use as a contribution to Strata."""
    from strata_setup.cli import tables

    return tables.export_table(session, folder)
