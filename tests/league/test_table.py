import json

import numpy as np
import pytest
from msgspec.structs import replace
from scipy.stats import spearmanr

from bot.adapters.stores.memory import MemoryStore
from bot.core.errors import BullpenError
from bot.core.league import LEAGUE_FOLDER as FOLDER
from bot.league.record import LeagueRecord
from bot.league.scoring import settle
from bot.league.table import league_table
from tests.support import league_worlds as worlds


@pytest.fixture(scope="module")
def world():
    return worlds.made_up_world(np.random.default_rng(1), momentum=0.004)


def by_name(table):
    return {row.name: row for row in table.entrants}


def test_rank_correlations_are_scipys_with_ties_and_unanswered_stocks(world):
    rng = np.random.default_rng(2)
    field = {"tied": lambda week: rng.integers(4, size=60).astype(float), "some": worlds.partial(rng, world)}
    rounds, results = world.play(field, weeks=12)
    rows = by_name(league_table(rounds, results))
    for at, name in enumerate(field):
        scores = [np.array(each.forecasts[at].scores) for each in rounds]
        answered = [(own, week) for own, week in zip(scores, world.weeks, strict=False) if np.isfinite(own).sum() >= 3]
        expected = [spearmanr(own, week.returns, nan_policy="omit").statistic for own, week in answered]
        assert rows[name].rank_ic == pytest.approx(np.mean(expected), abs=1e-12)
    assert rows["tied"].coverage_pct == 100 > 50 > rows["some"].coverage_pct


def test_skill_noise_and_a_formula_in_disguise_are_told_apart(world):
    rng = np.random.default_rng(3)
    skilled, disguised = worlds.planted(rng, 0.2), worlds.disguised_momentum(rng, 0)
    field = {"skilled": skilled, "wrong": worlds.planted(rng, -0.2), "disguised": disguised}
    table = world.table({**field, "noise": worlds.noise(rng, world)})
    rows = by_name(table)
    standings = {name: (row.standing, row.beyond_formulas == "ahead") for name, row in rows.items()}
    assert standings == {
        "skilled": ("ahead", True),
        "disguised": ("ahead", False),
        "noise": ("indistinguishable", False),
        "wrong": ("behind", False),
    }
    assert rows["disguised"].formulas_verdict.startswith("It adds nothing to a formula")
    assert rows["noise"].rank_ic_low < 0 < rows["noise"].rank_ic_high < 0.07
    assert f"above {rows['noise'].rank_ic_high:.3f} is already ruled out" in rows["noise"].verdict
    assert rows["skilled"].top_less_bottom_pct > 0 > rows["wrong"].top_less_bottom_pct
    assert "skilled is better than noise, by more than luck explains." in [pair.verdict for pair in table.pairs]


def test_a_changed_entrant_is_a_new_one_and_raises_the_bar_but_changes_no_past_verdict(world):
    rounds, results = world.play({"idea": worlds.planted(np.random.default_rng(4), 0.15)})
    before = league_table(rounds, results)
    for at in range(80, len(rounds)):
        rounds[at] = replace(rounds[at], forecasts=[replace(rounds[at].forecasts[0], fingerprint="edited")])
    after = league_table(rounds, results)
    new, old = after.entrants
    assert (before.evidence_needed, after.evidence_needed) == (20, 40)
    assert (new.name, new.rounds, new.active) == ("idea", len(rounds) - 80, True)
    assert (old.name, old.rounds, old.active) == (f"idea (until {rounds[79].day})", 80, False)
    assert old.first_ahead == before.entrants[0].first_ahead is not None


def test_probabilities_get_a_brier_score_and_a_calibration(world):
    field = {"sure": lambda week: np.where(week.returns > np.median(week.returns), 0.8, 0.2)}
    rounds, results = world.play(field, weeks=3)
    rounds = [replace(each, forecasts=[replace(each.forecasts[0], probabilities=True)]) for each in rounds]
    (row,) = league_table(rounds, results).entrants
    assert row.brier == pytest.approx(0.04)
    assert [(round(each.forecast, 9), each.happened, each.count) for each in row.calibration] == [
        (0.2, 0, 90),
        (0.8, 1, 90),
    ]


def test_a_stock_whose_price_ends_keeps_its_loss_and_one_that_never_traded_has_no_result(world):
    (scored,), _ = world.play({"any": lambda week: np.arange(60.0)}, weeks=1)
    daily = np.zeros((5, 60))
    daily[:, 0], daily[:, 59] = np.nan, [-0.5, *[np.nan] * 4]
    result = settle(scored, world.weeks[0].days, daily)
    assert np.isnan(result.returns[0])
    assert result.returns[59] - result.returns[1] == pytest.approx(-0.5)
    assert result.books[0][0] < 0
    assert result.books[0][1:] == [0] * 4


def test_an_entrant_that_never_answers_and_an_empty_league_have_a_table(world):
    (row,) = world.table({"down": lambda week: np.full(60, np.nan)}, weeks=20).entrants
    assert (row.rounds, row.rank_ic, row.coverage_pct, row.standing) == (0, None, 0, "too_early")
    assert league_table([], {}).headline == "No round has a result yet."


@pytest.fixture
def stored(world):
    store, rng = MemoryStore(), np.random.default_rng(5)
    rounds, results = world.play({"some": worlds.partial(rng, world)}, weeks=3)
    record = LeagueRecord(store)
    for each in rounds:
        record.add_round(each)
        record.add_result(each.day, results[each.day])
    return store, record


def test_the_stored_record_gives_the_same_table_however_it_is_indented_and_takes_no_round_twice(stored):
    store, record = stored
    path = f"{FOLDER}/rounds/{record.rounds[0].day}.json"
    store.write(path, store.read(path).replace(b',"', b',\r\n  "'))
    again = LeagueRecord(store)
    assert league_table(again.rounds, again.results) == league_table(record.rounds, record.results)
    with pytest.raises(BullpenError, match="cannot be changed"):
        again.add_round(record.rounds[1])


@pytest.mark.parametrize("at", [0, 2])
@pytest.mark.parametrize("damage", ["score", "return", "removal"])
def test_a_changed_or_removed_round_is_noticed(stored, at, damage):
    store, record = stored
    path = f"{FOLDER}/{'results' if damage == 'return' else 'rounds'}/{record.rounds[at].day}.json"
    if damage == "removal":
        store.delete(path)
    else:
        found = json.loads(store.read(path))
        (found["returns"] if damage == "return" else found["forecasts"][0]["scores"])[0] = 9.0
        store.write(path, json.dumps(found).encode())
    with pytest.raises(BullpenError, match="damaged"):
        LeagueRecord(store)


@pytest.mark.parametrize("damage", ["score", "removal", "head"])
def test_the_round_that_awaits_its_result_cannot_be_changed_or_removed_either(stored, damage):
    store, record = stored
    store.delete(f"{FOLDER}/results/{record.rounds[-1].day}.json")
    assert len(LeagueRecord(store).results) == 2
    found = json.loads(store.read(path := f"{FOLDER}/rounds/{record.rounds[-1].day}.json"))
    found["forecasts"][0]["scores"][0] = 9.0
    store.write(path, json.dumps(found).encode())
    if damage != "score":
        store.delete(path if damage == "removal" else f"{FOLDER}/head.json")
    with pytest.raises(BullpenError, match="damaged"):
        LeagueRecord(store)
