"""What there is to say before `optimize` starts, and about its trials."""

from collections.abc import Iterator, Sequence

from strata_setup.benchmark import arms, search
from strata_setup.benchmark.messages import label, list_changes, on_sizes
from strata_setup.benchmark.search import TABLE, Trial
from strata_setup.benchmark.trials import did_harm
from strata_setup.engine.switches import Bundle
from strata_setup.errors import BENCH, WRITE, SetupError
from strata_setup.findings import Finding, note, some_of, warning
from strata_setup.listener import Listener
from strata_setup.planner.plan import TargetPlan
from strata_setup.planner.switches import suited_bundles
from strata_setup.state.results import TrialStart

_MINUTES_A_START = 3, 8  # our estimate: mostly for loading the model


def announce(
    listener: Listener, target: TargetPlan, names: Sequence[str], sizes: Sequence[int], resumed: int
) -> None:
    """Say what will be tried, at what risk, and how long it takes. `resumed` starts are done already."""
    listener.heading("To try, each on top of the best so far")
    if TABLE in names:
        listener.say(_table(target), label=f"  {TABLE}: ")
    for bundle in target.bundles:
        if bundle.name in names or bundle.cures:
            listener.say(_bundle(bundle, is_sure=bundle.name in names), label=f"  {bundle.name}: ")
    listener.say()
    if target.lapsed:
        listener.say(f"The engine or the card has changed, so this goes without {some_of(target.lapsed)}.")
    if resumed:
        listener.say(f"This goes on from an earlier run, which had finished start {resumed}.")
    fewest, most = (
        max(1, starts - resumed) for starts in (len(names) + 1, search.MOST_STARTS * (len(names) + 1) + 2)
    )
    minutes = f"{fewest * _MINUTES_A_START[0]} to {most * _MINUTES_A_START[1]} minutes"
    listener.say(
        f"It takes about {fewest} to {most} starts of the server, or {minutes}, and times prompts of "
        f"{', '.join(map(label, sizes))} tokens. "
        f"Only what is over {search.LEAST_GAIN - 1:.0%} faster is written."
    )
    listener.say("These settings change rounding, so answers can differ slightly.")


def nothing_to_try(target: TargetPlan) -> Finding:
    """Word that no table and no switch is left to try."""
    message = "There is nothing to try: the engine's defaults are right for this card, as far as we know."
    if target.winners:
        message = "There is nothing more to try: what won is in place."
    elif suited_bundles(target, taken=()):
        message = (
            "There is nothing to try: the switches that suit this card are set, or are defaults already."
        )
    elif not target.before.abilities.readable:
        message = "There is nothing to try: without the engine's executable, we cannot tell its switches."
    is_unmeasured = any(card.active and card.evidence != "measured" for card in target.cards)
    fix = BENCH._replace(remark="to see what the table gains") if is_unmeasured else None
    return note("optimize-nothing", message, fix)


def not_tuned(failure: SetupError) -> Finding:
    """Word that tuning failed, and that the switches are tried all the same."""
    return warning("optimize-dropped", f"No table could be tuned: {failure}.", failure.cure)


def on_search(target: TargetPlan, trials: Sequence[Trial], starts: Sequence[TrialStart]) -> Iterator[Finding]:
    """Word why trials were dropped, and what the search had to leave out."""
    yield from on_sizes(search.timed([], starts)[0])
    for trial in trials:
        yield from _on_trial(trial, is_withheld=trial.name == TABLE and did_harm(target, trial, starts))
    if not starts[0].recalled:
        cause = "Even with the first settings the model did not repeat a code from a long prompt"
        yield warning("optimize-unchecked", f"{cause}, so no answer was checked.", "try a few prompts")


def _on_trial(trial: Trial, *, is_withheld: bool) -> Iterator[Finding]:
    later = " Later writes leave it out too." if is_withheld else ""
    if trial.verdict == "failed":
        yield warning("optimize-dropped", f"The trial of {trial.name} failed: {trial.failure}.{later}")
    elif trial.verdict == "wrong":
        cause = "the model could not repeat a code from a long prompt, as it could before"
        yield warning("optimize-dropped", f"With {trial.name} {cause}.{later}")
    elif trial.verdict == "slower":
        message = f"With {trial.name} the engine is slower at {list_changes(trial.losses)}.{later}"
        yield note("optimize-dropped", message)
    elif trial.name == TABLE and not trial.kept:
        message = "The table showed no clear gain, so it is not written."
        yield note("optimize-dropped", message, WRITE._replace(remark="to use it anyway"))


def _table(target: TargetPlan) -> str:
    names = [card.name for card in arms.tuned_cards(target)]
    names += [f"{card.name}, to be tuned first" for card in target.cards if card.state == "missing"]
    today = "the table in use" if arms.runs_another_table(target) else "what runs today"
    return f"{some_of(names)}, against {today}."


def _bundle(bundle: Bundle, *, is_sure: bool) -> str:
    condition = "" if is_sure else f' Only if the first start logs "{bundle.cures}".'
    switches = " ".join(f"{name}={value}" for name, value in bundle.env.items())
    return f"{bundle.what} ({switches}). Owners report {bundle.gain}. But {bundle.risk}.{condition}"
