"""The entry point: the tree of commands, and the one place where errors become messages and exit codes."""

import contextlib
import functools
import inspect
import io
import os
import pkgutil
import signal
import sys
import traceback
from collections.abc import Callable, Collection, Sequence
from typing import Annotated, Any, NoReturn

import typer
from typer.core import TyperCommand, TyperGroup

from strata_setup.actions.document import bare_document
from strata_setup.actions.remember import forget_gone
from strata_setup.cli import answers, wrapper
from strata_setup.cli.host_view import show_briefly
from strata_setup.cli.options import (
    ELSEWHERE,
    PLANNING,
    PREFIX,
    PRINTING,
    SETTINGS,
    WHERE,
    Setting,
    Version,
    parameter,
    values_in,
    variable,
)
from strata_setup.cli.screen import Screen
from strata_setup.errors import PROGRAM, BadInput, Exit, Interrupted, SetupError
from strata_setup.findings import of_failure
from strata_setup.options import completed

_WIZARD = "wizard"
_STYLE: dict[str, Any] = {
    "rich_markup_mode": None,
    "context_settings": {"help_option_names": ["-h", "--help"]},
}
_HELP = """Strata reads prompts up to twice as fast on an AMD card with a tuning table that fits.
This finds or makes one.

\b
For example, in Strata's folder:
  strata-setup                        the wizard: start here
  strata-setup configure --write-env  the same, for a script
  strata-setup optimize               find the fastest settings
  strata-setup bench                  did it get faster?
  strata-setup run -- ./run-model.sh  start Strata, and stay tuned
"""
_EPILOG = (
    "`strata-setup COMMAND --help` lists a command's options. "
    "The wizard's are in `strata-setup wizard --help`."
)
_USUAL = (*WHERE, "gpu", "yes", *PRINTING)
# Each command: its module and function in this package, and the shared options that its help lists.
_COMMANDS = {
    _WIZARD: ("wizard:wizard", (*WHERE, *PLANNING, "tuner", "yes", "verbose", "answers")),
    "detect": ("check:detect", (*WHERE, *PLANNING, *ELSEWHERE, "strict", *PRINTING)),
    "configure": ("configure:configure", (*SETTINGS, "answers")),
    "run": ("wrapper:run", (*WHERE, *PLANNING, "output", "answers")),
    "tune-missing": ("configure:tune_missing", (*WHERE, "gpu", "rocm-path", "tuner", *PRINTING)),
    "optimize": ("optimize:optimize", (*_USUAL, "tuner")),
    "bench": ("bench:bench", _USUAL),
    "check": ("check:check", (*WHERE, "gpu", "output", "strict", *PRINTING)),
    "report": ("report:report", (*WHERE, "output", "json")),
}
_TABLES_COMMANDS = {
    "list": ("tables:list_tables", (*WHERE, "tables", "arch", "verbose", "json")),
    "check": ("tables:check_tables", ("engine", "rocm-path", "arch", "verbose", "json")),
    "add": ("tables:add_table", (*WHERE, "json")),
    "use": ("tables:use_table", (*WHERE, "json")),
    "remove": ("tables:remove_table", ("state-dir", "json")),
    "export": ("tables:export_table", (*WHERE, "gpu", "json")),
}
_MEANT = {  # what people type, and the command that does it
    "configure --undo": ("undo", "revert", "restore"),
    "configure --undo --all": ("uninstall", "reset", "clean"),
    "configure --write-env": ("apply", "write", "install", "setup", "fix", "repair", "update", "config"),
    "configure --write-env --off": ("off", "disable"),
    "configure --write-env --on": ("on", "enable"),
    "check": ("status", "doctor", "verify"),
    "detect": ("info", "show", "gpus"),
    "tune-missing": ("tune", "retune"),
    "bench": ("benchmark", "measure", "test"),
    "optimize": ("optimise", "autotune"),
    "run -- COMMAND": ("start", "exec", "launch", "serve"),
    "tables list": ("list", "ls", "table"),
    "tables add": ("add", "import"),
    "tables use": ("use",),
    "tables remove": ("remove", "rm", "delete"),
    "tables export": ("export",),
    "--help": ("help",),
    "--version": ("version",),
}


class _CommandsFirst(TyperGroup):
    """A page of help that lists the commands before the options."""

    def format_options(self, ctx: Any, formatter: Any) -> None:
        self.format_commands(ctx, formatter)
        TyperCommand.format_options(self, ctx, formatter)  # type: ignore[arg-type]

    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        meant = next((command for command, words in _MEANT.items() if args[0] in words), None)
        if meant and args[0] not in self.commands and not ctx.resilient_parsing:
            raise BadInput(f"No such command {args[0]!r}.", f"{PROGRAM} {meant}")
        return super().resolve_command(ctx, args)


def _add(group: typer.Typer, name: str, place: str, listed: Collection[str]) -> None:
    """Add a command, which gets a `Screen` that holds the shared options, in place of 20 parameters.

    Its help shows the `listed` ones.
    """
    command: Callable[..., int] = pkgutil.resolve_name(f"{__package__}.{place}")
    own = list(inspect.signature(command).parameters.values())[1:]

    @functools.wraps(command)
    def with_screen(context: typer.Context, **given: Any) -> int:
        screen: Screen = context.obj
        screen.values = values_in(context)
        try:
            code = command(screen, **{option.name: given[option.name] for option in own})
        except KeyboardInterrupt:
            raise Interrupted("interrupted") from None
        if screen.result and screen.quiet and not screen.json:
            show_briefly(screen, screen.result)
        elif screen.result:
            forget_gone(screen.result)
        return code

    answers_file = Setting("path", "FILE", "A YAML file of options, by their names.")
    output_flag = "--env-file" if name == "report" else None  # its own --output names the archive
    parameters = [
        inspect.Parameter("context", inspect.Parameter.POSITIONAL_OR_KEYWORD, annotation=typer.Context),
        *own,
        *(
            parameter(key, setting, output_flag if key == "output" else None, hidden=key not in listed)
            for key, setting in SETTINGS.items()
        ),
        parameter(
            "answers", answers_file, is_eager=True, callback=_load_answers, hidden="answers" not in listed
        ),
    ]
    with_screen.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    with_screen.__annotations__ = {option.name: option.annotation for option in parameters}
    takes_a_command = {"allow_interspersed_args": False} if command is wrapper.run else {}
    group.command(name, hidden=name == _WIZARD, context_settings=takes_a_command)(with_screen)


def _load_answers(context: typer.Context, file: str | None) -> None:
    if file and not context.resilient_parsing:
        context.default_map = {name.replace("-", "_"): value for name, value in answers.load(file).items()}


@functools.cache
def command_tree(only: str | None = None) -> Any:
    """Build all commands, or `only` one: `check` runs before each start, and the others cost it 4 MB."""
    app = typer.Typer(name=PROGRAM, cls=_CommandsFirst, **_STYLE)
    app.callback(help=_HELP, epilog=_EPILOG)(_top)
    for name in [only] if only else _COMMANDS:
        _add(app, name, *_COMMANDS[name])
    if not only:
        group = typer.Typer(
            cls=_CommandsFirst, help="List, check, add, choose, remove or export tables.", **_STYLE
        )
        for name in _TABLES_COMMANDS:
            _add(group, name, *_TABLES_COMMANDS[name])
        app.add_typer(group, name="tables")
    return typer.main.get_command(app)


def _top(version: Version = False) -> None:
    pass


def main() -> NoReturn:
    for name in ("stdout", "stderr"):
        if getattr(sys, name) is None:  # it was closed: the exit code still counts
            setattr(sys, name, open(os.devnull, "w"))  # noqa: SIM115
        if isinstance(stream := getattr(sys, name), io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    for name in ("SIGTERM", "SIGHUP"):  # clean up as after Ctrl-C, unless nohup says to ignore it
        if hasattr(signal, name) and signal.getsignal(getattr(signal, name)) != signal.SIG_IGN:
            signal.signal(getattr(signal, name), signal.default_int_handler)
    try:
        code = run(sys.argv[1:])
        sys.stdout.flush()
    except KeyboardInterrupt:
        code = Exit.INTERRUPTED
    except OSError:  # stdout is full or its reader has gone, so that not even the failure could be printed
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        code = Exit.FAILED
    sys.exit(code)


def run(arguments: Sequence[str]) -> int:
    """Run a command line, and return its exit code."""
    for name in (name for name in os.environ if name.startswith(PREFIX)):  # a blank one counts as unset
        os.environ[name] = os.environ[name].strip()
    screen = Screen()
    tree = command_tree(arguments[0] if arguments and arguments[0] in _COMMANDS else None)
    try:
        code = tree.main(_with_command([*arguments]), PROGRAM, standalone_mode=False, obj=screen)
        return int(code or Exit.OK)
    except Exception as error:
        failure = _explain(error)
    if (command := wrapper.command_in(arguments)) and not isinstance(failure, Interrupted):
        return wrapper.start_unrepaired(screen, command, failure)
    screen.values.setdefault("json", _asks_for_json(arguments))
    return _report(screen, failure)


def _with_command(arguments: list[str]) -> list[str]:
    """Give options with no command before them to the wizard."""
    of_the_top = ("-h", "--help", "--version", "--install-completion", "--show-completion")
    is_wizards = not arguments or (arguments[0].startswith("-") and arguments[0] not in of_the_top)
    return [_WIZARD, *arguments] if is_wizards else arguments


def _asks_for_json(arguments: Sequence[str]) -> bool:
    """Read `--json` alone. A usage error comes before the options are settled, and must be JSON too."""
    reader = typer.Typer(add_completion=False)

    @reader.command(context_settings={"ignore_unknown_options": True, "allow_extra_args": True})
    def only_json(
        json: Annotated[bool | None, typer.Option(envvar=variable("json"))] = None,
        file: Annotated[str | None, typer.Option("--answers", envvar=variable("answers"))] = None,
    ) -> None:
        pass

    given = typer.main.get_command(reader).make_context(PROGRAM, [*arguments], resilient_parsing=True).params
    if given.get("json") is None and given.get("file"):
        return answers.asks_for_json(given["file"])
    return bool(given.get("json"))


def _explain(error: Exception) -> SetupError:
    if isinstance(error, SetupError):
        return error
    if isinstance(error, typer.TyperException):
        command = getattr(getattr(error, "ctx", None), "command_path", PROGRAM)
        return BadInput(error.format_message(), f"{command} --help")
    if isinstance(error, typer.Abort):
        return Interrupted("interrupted")
    if isinstance(error, OSError) and error.strerror:
        return SetupError(f"{error.filename}: {error.strerror}" if error.filename else error.strerror)
    place = traceback.extract_tb(error.__traceback__)[-1]
    fault = f"{type(error).__name__} in {os.path.basename(place.filename)}, line {place.lineno}"
    return SetupError(f"internal error: {fault}", "please report it, with the command that you ran")


def _report(screen: Screen, failure: SetupError) -> int:
    finding = of_failure(failure)
    with contextlib.suppress(BadInput):  # the options themselves may be what is wrong
        if finding.fix:
            options = screen.options
            finding = finding._replace(
                fix=completed(finding.fix, options, has_card=not (options.root or options.arch))
            )
    screen.stdout_taken = True
    screen.tell([finding])
    if screen.json:
        screen.print_json(bare_document([finding], screen.written, failure.exit_code))
    return int(failure.exit_code)
