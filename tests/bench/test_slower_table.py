"""Row V4 of the wrong answers: a table that `bench` found slower is not written, and not called `tuned`."""

from strata_setup.actions.bench import can_bench
from tests.bench.rig import GAIN, gains, said
from tests.support.hosts import LT

LOSS = {"speed": 800}


def status(rig):
    return rig.plan().cards[0].status


def has_table(rig):
    return bool(rig.json().get("env", {}).get(LT))


def test_a_first_write_gives_no_table(rig, cli):
    assert gains(rig.bench(table=LOSS)) == [(512, 0.8)]
    written = cli("configure", "--write-env", "--strict", "--json", *rig.flags)
    assert written.code == 0
    assert written["tables"][0]["status"] == "fine"
    assert not has_table(rig)


def test_one_in_use_is_slower_and_the_next_write_takes_it_out(rig, cli):
    rig.write()
    assert rig.bench(table=LOSS).plan.cards[0].status == "slower"
    previewed = cli("configure", "--strict", "--json", *rig.flags)
    assert previewed.code == 4
    assert previewed["tables"][0]["status"] == "slower"
    assert cli("check", *rig.flags).code == 5, "a write is due"
    assert has_table(rig)
    rig.write()
    assert not has_table(rig)
    assert status(rig) == "fine"


def test_tables_use_keeps_it(rig, cli):
    rig.write()
    rig.bench(table=LOSS)
    assert cli("tables", "use", rig.plan().cards[0].table.id, *rig.flags).code == 0
    rig.write()
    assert has_table(rig)
    assert status(rig) == "slower"


def test_one_that_is_withheld_can_be_measured_again(rig):
    rig.bench(table=LOSS)
    rig.write()
    assert can_bench(rig.plan())
    benched = rig.bench(table=GAIN)
    assert gains(benched) == [(512, 1.5)]
    assert list(said(benched)) == ["bench-not-in-use"]
    rig.write()
    assert status(rig) == "tuned"
    assert rig.evidence() == ["measured"]
