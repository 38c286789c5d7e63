"""The shadow books, on a made-up market with dividends, earnings and a split."""

from datetime import date, timedelta
from decimal import Decimal

import msgspec
import numpy as np
import pytest
from msgspec.structs import replace

from bot.adapters.files.dataset import Dataset
from bot.adapters.files.folder import load_dataset
from bot.adapters.files.policy import TEMPLATE, load_profiles
from bot.analytics.shadow_record import ShadowDay, ShadowFiles, ShadowRecord
from bot.analytics.significance import active_returns, verdict_of
from bot.core import events as e
from bot.core.errors import BadInput
from bot.core.facts import Violation
from bot.core.market import Bars, Split
from bot.simulation.backtest import Backtest
from bot.simulation.market import DateRange
from bot.simulation.shadows.advance import Books, score_backtest, work_out
from bot.simulation.shadows.signals import agents_days
from bot.simulation.synthetic import write_market
from tests.support.known_agents import by_lot, by_next_week, foresighted_agent, random_agent, two_part_agent

PROFILES = load_profiles(TEMPLATE)
WINTER = DateRange(date(2024, 11, 1), date(2025, 2, 28))
SPLIT_DAY = date(2024, 12, 10)


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    """Every stock splits two for one, so that each book holds some through it."""
    folder = tmp_path_factory.mktemp("market")
    write_market(folder, date(2024, 1, 1), date(2025, 12, 31), 16, 3)
    data, splits = load_dataset(folder), []
    for symbol, bars in data.bars.items():
        if symbol != "SPY":
            shares = np.where(bars.days >= SPLIT_DAY.toordinal(), 2, 1)
            prices = ((each / shares).round(2) for each in (bars.open, bars.high, bars.low, bars.close))
            data.bars[symbol] = Bars(bars.days, *prices, bars.volume)
            splits.append(Split(symbol, SPLIT_DAY, Decimal(2)))
    return replace(data, actions=tuple(sorted([*splits, *data.actions], key=lambda action: action.ex_date)))


def advance(*arguments):
    work_out(*arguments)()


def traded(dataset, profile="aggro", span=WINTER):
    test = Backtest(dataset, PROFILES[profile], span)
    test.run()
    return test


def saved(test):
    folder = f"memory/{test.desk.profile.name}/shadows"
    return {name: test.store.read(f"{folder}/{name}") for name in test.store.names(folder)}


def planned_late_on_live_prices(entries):
    opening, *later = entries
    late = [replace(x, at=x.at + timedelta(hours=3)) if isinstance(x.event, e.PlanAdopted) else x for x in later]
    return [replace(opening, event=replace(opening.event, label="")), *late]


def record_of(test):
    return ShadowFiles(test.store, test.desk.profile.name).read()


@pytest.mark.parametrize("profile", ["cautious", "aggro"])
def test_on_the_local_broker_the_replay_and_the_heuristic_are_the_agents_own_book(dataset, profile):
    board = score_backtest(traded(dataset, profile, DateRange(WINTER.first, date(2025, 8, 1))), 2, 1)
    assert {"stop", "loss_cut", "take_profit"} <= {each.name for each in board.performance.by_exit_reason}
    assert {"aggressive", "conservative"} <= {each.role for each in board.accountability.roles}
    assert board.shadows.heuristic == pytest.approx(board.curves.growth, abs=1e-6)
    assert board.shadows.replay == pytest.approx(board.curves.growth, abs=1e-6)


def test_the_replay_does_not_cut_a_refused_buy_down_to_fit(dataset):
    test = traded(dataset, span=DateRange(WINTER.first, WINTER.first))

    def too_large(event):
        facts = replace(event.facts, qty=event.facts.qty * 100)
        return replace(event, facts=facts, violations=(Violation("POSITION", "", ""),))

    entries = test.desk.ledger.recorded
    advance(
        test.desk, [replace(x, event=too_large(x.event)) if type(x.event) is e.BuyJudged else x for x in entries], 1
    )
    assert test.desk.ledger.book.holdings
    assert record_of(test).days[0].replay_exposure == 0


def test_week_by_week_gives_the_same_books_as_all_at_once(dataset):
    whole, weekly = traded(dataset), traded(dataset)
    advance(whole.desk, whole.desk.ledger.recorded, 5)
    entries = weekly.desk.ledger.recorded
    for count, entry in enumerate(entries, 1):
        if isinstance(entry.event, e.Reviewed) or count == len(entries):
            advance(weekly.desk, entries[:count], 5)
    ours, theirs = saved(weekly), saved(whole)
    assert list(ours) == ["2024.json", "2025.json", "books.json"]
    assert record_of(weekly) == record_of(whole)
    books = [msgspec.json.decode(each["books.json"], type=Books) for each in (ours, theirs)]
    assert (books[0].replay, books[0].pickers) == (books[1].replay, books[1].pickers)
    assert books[0].heuristic.broker.positions == books[1].heuristic.broker.positions


def test_a_holding_that_was_added_to_keeps_each_of_its_stops_between_reviews(dataset):
    span = DateRange(WINTER.first, date(2024, 11, 15))
    whole, daily = traded(dataset, span=span), traded(dataset, span=span)
    entries = list(whole.desk.ledger.recorded)
    first = next(x for x in entries if type(x.event) is e.BuyJudged and not x.event.violations)
    at, close = [(n, x) for n, x in enumerate(entries) if type(x.event) is e.DayClosed][2]
    facts = replace(first.event.facts, qty=Decimal(5), plan=replace(first.event.facts.plan, max_price=Decimal(9999)))
    adopted = e.PlanAdopted(close.event.day, "", "", "", ())
    top_up = [replace(first, event=each) for each in (adopted, replace(first.event, day=adopted.day, facts=facts))]
    entries[at:at] = top_up
    advance(whole.desk, entries, 5)
    for _ in whole.sessions:
        advance(daily.desk, entries, 5, 1)
    ours, theirs = (ShadowFiles(each.store, "aggro").books(Books) for each in (daily, whole))
    assert [qty for qty, _, _ in ours.replay.lots[facts.symbol].stops] == [first.event.facts.qty, 5]
    assert (ours.replay, ours.pickers) == (theirs.replay, theirs.pickers)


def test_an_advance_that_died_before_its_last_file_is_done_again_and_counted_once(dataset):
    test, path = traded(dataset), "memory/aggro/shadows/books.json"
    entries = test.desk.ledger.recorded
    advance(test.desk, entries, 3, 30)
    early, first = test.store.read(path), record_of(test)
    advance(test.desk, entries)
    finished = saved(test)
    test.store.write(path, early)
    assert record_of(test) == first
    advance(test.desk, entries)
    assert saved(test) == finished


def test_prices_after_a_day_change_nothing_up_to_it(dataset):
    test, cut = traded(dataset), date(2025, 1, 15)
    advance(test.desk, test.desk.ledger.recorded, 3)
    altered = {}
    for symbol, bars in dataset.bars.items():
        factor = np.where(bars.days > cut.toordinal(), 1.3, 1)
        altered[symbol] = Bars(
            bars.days, *(p * factor for p in (bars.open, bars.high, bars.low, bars.close)), bars.volume
        )
    other = Backtest(replace(dataset, bars=altered), PROFILES["aggro"], WINTER)
    other.desk.ledger.book = test.desk.ledger.book
    advance(other.desk, test.desk.ledger.recorded, 3)
    before, after = record_of(test).days, record_of(other).days
    assert [each for each in before if each.day <= cut] == [each for each in after if each.day <= cut]
    assert before != after


def test_a_brokers_kind_fills_do_not_reach_the_replay(dataset):
    honest, flattered = traded(dataset), traded(dataset)
    kind = [
        replace(entry, event=replace(entry.event, price=Decimal(1))) if isinstance(entry.event, e.Filled) else entry
        for entry in flattered.desk.ledger.recorded
    ]
    advance(honest.desk, honest.desk.ledger.recorded, 2)
    advance(flattered.desk, kind, 2)
    assert record_of(flattered) == record_of(honest)


def test_a_plan_made_after_the_open_does_not_get_the_opening_price(dataset):
    test = traded(dataset)
    entries, calendar = test.desk.ledger.recorded, test.desk.calendar
    late = planned_late_on_live_prices(entries)
    on_time, delayed = agents_days(entries, calendar)[0], agents_days(late, calendar)[0]
    assert on_time.at_open.buys and not on_time.at_close.buys
    assert list(delayed.at_close.buys) == list(on_time.at_open.buys) and not delayed.at_open.buys
    advance(test.desk, late, 2)
    first = record_of(test).days[0]
    assert first.replay_exposure > 0.03
    assert -0.001 < first.replay_return < 0  # Bought at the close, it has only paid the costs.


def test_a_late_buy_is_copied_though_the_close_is_above_the_plans_maximum(dataset):
    day = DateRange(WINTER.first, WINTER.first)
    test = traded(dataset, span=day)
    rallied = {
        symbol: replace(bars, close=bars.close * np.where(bars.days == day.first.toordinal(), 1.1, 1))
        for symbol, bars in dataset.bars.items()
    }
    other = Backtest(replace(dataset, bars=rallied), PROFILES["aggro"], day)
    other.desk.ledger.book = test.desk.ledger.book
    advance(other.desk, planned_late_on_live_prices(test.desk.ledger.recorded), 2)
    books = ShadowFiles(other.store, "aggro").books(Books)
    assert books.replay.lots.keys() == test.desk.ledger.book.holdings.keys()
    assert {len(picker.lots) for picker in books.pickers} == {len(books.replay.lots)} != {0}


def test_a_buy_that_the_owner_switched_on_after_the_open_does_not_get_the_opening_price(dataset):
    test = traded(dataset, span=DateRange(WINTER.first, WINTER.first))
    entries = test.desk.ledger.recorded
    at, judged = next((n, x) for n, x in enumerate(entries) if type(x.event) is e.BuyJudged)
    facts, refusal = replace(judged.event.facts, switch="RISK_OFF"), (Violation("SWITCH", "", ""),)
    refused = replace(judged, event=replace(judged.event, facts=facts, violations=refusal))
    (day,) = agents_days([*entries[:at], refused, *entries[at:]], test.desk.calendar)
    assert facts.symbol in day.at_close.buys and not day.at_open.buys


@pytest.mark.parametrize("price", [0.1, 1.5, 3000])
def test_a_coin_of_any_price_is_traded_and_its_replay_is_its_book(price):
    days = np.arange(date(2024, 1, 1).toordinal(), date(2024, 12, 31).toordinal())
    closes = (price * np.exp(np.random.default_rng(2).normal(0.002, 0.02, len(days)).cumsum())).round(6)
    opens = np.r_[price, closes[:-1]]
    bars = Bars(days, opens, np.maximum(opens, closes), np.minimum(opens, closes), closes, np.ones(len(days)))
    test = traded(Dataset({"ADA-USD": bars}, None, None, ()), "crypto", DateRange(date(2024, 8, 1)))
    board = score_backtest(test, 1, 1)
    assert board.performance.trades >= 2
    assert not {each.name for each in board.accountability.stopped} & {"MIN_PRICE", "SPREAD", "UNGROUNDED"}
    assert board.shadows.replay == pytest.approx(board.curves.growth, abs=1e-5)


def test_pickers_buy_as_often_and_as_much_as_the_agents_and_differ_from_each_other(dataset):
    test = traded(dataset, "cautious", DateRange(WINTER.first, WINTER.first))
    advance(test.desk, test.desk.ledger.recorded, 10)
    books, day = ShadowFiles(test.store, "cautious").books(Books), record_of(test).days[0]
    assert {len(picker.lots) for picker in books.pickers} == {len(test.desk.ledger.book.holdings)} != {0}
    assert day.pickers_exposure == pytest.approx(day.replay_exposure, rel=0.05)
    assert len({frozenset(picker.lots) for picker in books.pickers}) > 5
    assert all(lot.stop for picker in books.pickers for lot in picker.lots.values())


def test_an_outcome_is_the_next_twenty_days_return_through_a_split(dataset):
    test = traded(dataset)
    advance(test.desk, test.desk.ledger.recorded, 1)
    paying = {action.symbol for action in dataset.actions if not isinstance(action, Split)}
    outcome = next(o for o in record_of(test).outcomes if 0 < (SPLIT_DAY - o.day).days < 20 and o.symbol not in paying)
    bars = dataset.bars[outcome.symbol]
    at = list(bars.days).index(outcome.day.toordinal())
    assert outcome.return_pct == pytest.approx(100 * (2 * bars.close[at + 20] / bars.close[at] - 1), abs=0.01)


@pytest.mark.parametrize(("content", "said"), [(b"{", "damaged"), (b'{"v":4}', "version 4"), (None, "missing")])
def test_a_damaged_file_is_named(dataset, content, said):
    test, path = traded(dataset, span=DateRange(WINTER.first, WINTER.first)), "memory/aggro/shadows/2024.json"
    advance(test.desk, test.desk.ledger.recorded, 1)
    test.store.write(path, content) if content else test.store.delete(path)
    with pytest.raises(BadInput, match=f"2024.json.*{said}"):
        record_of(test)


def in_a_rising_universe(exposure, beta, edge=0.0):
    """Against pickers that are 30% invested."""
    random = np.random.default_rng(1)
    moves, noise = random.normal(0.004, 0.01, 500), random.normal(edge, 0.002, 500)
    days = [
        ShadowDay(date(2020, 1, 1) + timedelta(n), own, exposure, 0.3 * move, 0.3, 0, move, (1, 1, 1))
        for n, (own, move) in enumerate(zip(exposure * beta * moves + noise, moves, strict=True))
    ]
    return ShadowRecord(days, [], [0.0])


@pytest.mark.parametrize(("exposure", "beta"), [(0.9, 1), (0.3, 2), (0.3, 0.2)])
def test_taking_more_or_less_of_a_rising_universes_risk_is_neither_ahead_nor_behind(exposure, beta):
    assert verdict_of(in_a_rising_universe(exposure, beta), 1, 252).standing == "indistinguishable"
    assert verdict_of(in_a_rising_universe(exposure, beta, edge=0.0006), 1, 252).standing == "ahead"


def test_later_days_change_no_earlier_lead():
    record = in_a_rising_universe(0.3, 2)
    assert active_returns(replace(record, days=record.days[:300])) == pytest.approx(active_returns(record)[:300])


def test_an_agent_that_sees_next_week_is_found_and_random_ones_are_not(dataset):
    span = DateRange(date(2025, 1, 1), date(2025, 9, 30))
    seer = score_backtest(foresighted_agent(replace(dataset, synthetic=False), PROFILES["aggro"], span), 5, 2)
    assert (seer.verdict.standing, seer.verdict.rank.place) == ("ahead", 1)
    assert "would pass for skill" in seer.caveats[0]
    assert (seer.credit.strategy.standing, seer.credit.roles.days) == ("ahead", 0)  # Its roles approve everything.
    assert seer.accountability.filled.beat_universe_pct.low > 50
    span = DateRange(date(2025, 1, 1), date(2025, 4, 30))
    boards = [score_backtest(random_agent(dataset, PROFILES["cautious"], span, seed), 5, 2) for seed in range(8)]
    assert {board.verdict.standing for board in boards} == {"indistinguishable"}
    assert 2 <= np.mean([board.verdict.rank.place for board in boards]) <= 5


@pytest.mark.parametrize(("skilled", "lucky"), [("strategy", "roles"), ("roles", "strategy")])
def test_only_the_part_that_sees_next_week_is_credited(dataset, skilled, lucky):
    rankings = {skilled: by_next_week(dataset), lucky: by_lot(1)}
    board = score_backtest(two_part_agent(dataset, PROFILES["aggro"], DateRange(date(2025, 1, 1)), **rankings), 1, 2)
    assert getattr(board.credit, skilled).standing == "ahead" and getattr(board.credit, skilled).lead_pct > 1
    assert getattr(board.credit, lucky).standing == "indistinguishable"


@pytest.mark.parametrize("is_late", [False, True])
def test_a_shortlist_counts_for_twenty_days_from_the_first_price_that_its_roles_had_not_seen(dataset, is_late):
    test = two_part_agent(dataset, PROFILES["aggro"], WINTER, by_lot(1), by_lot(2))
    first = next(x.event for x in test.desk.ledger.recorded if type(x.event) is e.Researched)
    delay = timedelta(hours=9 if is_late else 0)
    entries = [
        replace(x, at=x.at + delay) if x.event is first else x
        for x in test.desk.ledger.recorded
        if type(x.event) is not e.Researched or x.event is first
    ]
    advance(test.desk, entries, 1)
    days, shortlist = record_of(test).days, agents_days(entries, test.desk.calendar)[0].shortlist
    followed = [at for at, day in enumerate(days) if day.roles.shortlists]
    assert followed == list(range(is_late, 20 + is_late)) and 0 < len(shortlist.chosen) < len(shortlist.offered)

    def move(symbols):
        rows = [(dataset.bars[s], list(dataset.bars[s].days).index(WINTER.first.toordinal())) for s in symbols]
        return np.mean([b.close[at + is_late] / (b.close if is_late else b.open)[at] for b, at in rows])

    assert days[is_late].roles.total == pytest.approx(move(shortlist.chosen) - move(shortlist.offered), abs=1e-7)
