"""What counts as skill, on made-up markets, and how a change of scoring leaves earlier rounds alone."""

import numpy as np
import pytest
from msgspec.structs import replace
from scipy.stats import rankdata, spearmanr

from bot.adapters.stores.folder import FolderStore
from bot.analytics.significance import EDGES, evidence
from bot.league.record import LeagueRecord
from bot.league.table import league_table
from tests.support import cli
from tests.support import league_worlds as worlds


@pytest.fixture(scope="module")
def world():
    return worlds.world_without_alpha(np.random.default_rng(1), 0.1, stocks=50, years=1)


def ten_best(week):
    return np.where(week.returns >= np.sort(week.returns)[-10], 1.0, np.nan)


def test_what_a_strategy_leaves_out_ranks_last_and_what_a_person_leaves_out_is_no_view(world):
    def by_hand(week):
        return ten_best(week)

    by_hand.kind = "outside"
    field = {"screen": ten_best, "zeros": lambda week: np.nan_to_num(ten_best(week)), "person": by_hand}
    rows = {row.name: row for row in world.table(field, weeks=20).entrants}
    expected = np.mean([spearmanr(np.isfinite(ten_best(each)), each.returns).statistic for each in world.weeks[:20]])
    assert (rows["screen"].standing, rows["screen"].coverage_pct) == ("ahead", 100)
    assert rows["screen"].rank_ic == pytest.approx(expected)
    assert rows["screen"].race == rows["zeros"].race
    assert (rows["person"].rank_ic, rows["person"].coverage_pct) == (None, 20)


@pytest.mark.parametrize(("drift", "sign"), [(1.0, 1), (-1.0, -1)], ids=["rising", "falling"])
def test_beta_was_skill_under_the_first_rules_and_is_not_now(drift, sign):
    rng, called = np.random.default_rng(2), {1: 0, 2: 0}
    for _ in range(6):
        world = worlds.world_without_alpha(rng, drift, stocks=60, years=1)
        field = {"beta": worlds.leaning("beta", sign)(rng, world)}
        for version in called:
            (row,) = league_table(*world.play(field, version=version)).entrants
            called[version] += bool(row.first_ahead or row.first_beyond_formulas)
    assert called[1] >= 5 and called[2] <= 1


def test_an_entrant_is_said_to_add_only_once_it_is_ahead(world):
    rounds, results = world.play({"skilled": worlds.planted(np.random.default_rng(3), 0.3)})
    noise = world.play({"noise": worlds.noise(np.random.default_rng(4), world)})[1]
    (row,) = league_table(rounds, results).entrants
    assert row.beyond_formulas == "ahead" and row.first_beyond_formulas >= row.first_ahead
    unlucky = {day: replace(each, books=noise[day].books) for day, each in results.items()}
    (row,) = league_table(rounds, unlucky).entrants
    assert (row.standing, row.beyond_formulas, row.first_beyond_formulas) == (*["indistinguishable"] * 2, None)


@pytest.mark.parametrize("levels", [[0] * 47 + [1] * 3, [0] * 25 + [1] * 25, [0] * 4 + [1] * 41 + [2] * 5, range(50)])
def test_top_less_bottom_is_the_mean_over_every_way_to_break_the_ties(world, levels):
    scores, returns = np.array(levels, dtype=float), world.weeks[0].returns
    (row,) = world.table({"tied": lambda week: scores}, weeks=1).entrants
    in_order = [returns[scores == each].mean() for each in scores]
    assert row.top_less_bottom_pct == pytest.approx(100 * (np.mean(in_order[-10:]) - np.mean(in_order[:10])))


def test_a_broad_league_stakes_more_and_so_finds_an_edge_sooner():
    rng = np.random.default_rng(5)
    world = worlds.world_without_alpha(rng, 0.1, stocks=500, years=1)
    rounds, results = world.play({"skilled": worlds.planted(rng, 0.06)}, weeks=52)
    (row,) = league_table(rounds, results).entrants
    book = [value for each in results.values() for value in each.books[0]]
    assert row.standing == "ahead" and row.evidence > 20 * evidence(book, 252, EDGES)[-1]


def test_three_stocks_cannot_tell_skill_from_risk():
    rng = np.random.default_rng(6)
    world = worlds.world_without_alpha(rng, 0.1, stocks=3, years=1)
    (row,) = world.table({"any": worlds.noise(rng, world)}).entrants
    assert row.verdict == "any cannot be judged: there are too few stocks to tell skill from risk."


def test_a_round_of_the_first_version_is_settled_by_the_first_rules(world):
    def some(week):
        return np.r_[np.arange(20.0), np.full(30, np.nan)]

    week = world.weeks[0]
    (result,) = world.play({"some": some}, weeks=1, version=1)[1].values()
    volatility = np.array(week.factors["volatility"])
    sizes = np.minimum(np.median(volatility) / volatility, 2)
    leads = (week.daily - week.daily.mean(axis=1, keepdims=True)) * sizes
    assert result.books[0] == pytest.approx(leads[:, :20] @ (rankdata(range(20)) - 10.5) * 8 / 20 / 50, abs=1e-9)


def test_new_rules_apply_from_the_next_round_and_are_marked(world, tmp_path):
    field = {"skilled": worlds.planted(np.random.default_rng(7), 0.3), "screen": ten_best}
    old, new = world.play(field, weeks=20, version=1), world.play(field, first=20, weeks=15)
    desk, before = cli.new_desk(tmp_path / "desk"), league_table(*old)
    record = LeagueRecord(FolderStore(desk))
    for rounds, results in (old, new):
        for each in rounds:
            record.add_round(each)
            record.add_result(each.day, results[each.day])
    after = league_table(record.rounds, record.results)
    was, now = ({row.name: row for row in table.entrants} for table in (before, after))
    for name in field:
        assert [each.rank_ic for each in now[name].race[:20]] == [each.rank_ic for each in was[name].race]
        assert [each.evidence for each in now[name].race[:20]] == [each.evidence for each in was[name].race]
    assert now["skilled"].first_ahead == was["skilled"].first_ahead is not None
    assert (was["screen"].rounds, now["screen"].rounds, now["screen"].standing) == (0, 15, "ahead")
    assert (before.rules_changed, after.rules_changed) == (None, new[0][0].day)
    mark = f"The scoring changed with the round of {after.rules_changed}."
    assert mark in " ".join(cli.bullpen("league", "--desk", desk).ok().out.split())
    cli.bullpen("site", "--desk", desk, "--out", tmp_path / "site").ok()
    assert mark in (tmp_path / "site/league.html").read_text()
