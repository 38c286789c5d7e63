"""A portfolio on a schedule is held as its strategy says. The account has $100,000, and every share costs $200."""

import json
from datetime import date, timedelta
from decimal import Decimal

import pytest

from tests.scenarios.test_crypto_local import Coins
from tests.support import cli
from tests.support.binance_rig import SATURDAY
from tests.support.github import GitHub
from tests.support.live_desk import LiveDesk
from tests.support.live_portfolio import PROFILE, LivePortfolio
from tests.support.strategies import files

TWO = {"AAA": 0.4, "BBB": 0.2}
PLAN = "memory/cautious/plans/2026-03-02-1.json"
SIX = ["AAA", "BBB", "CCC", "DDD", "EEE", "FFF"]


@pytest.fixture
def desk(tmp_path, proxy):
    return LivePortfolio(tmp_path, proxy, remote=False)


@pytest.fixture
def reviewed(tmp_path, proxy):
    desk = LivePortfolio(tmp_path, proxy).follow(TWO)
    desk.limit("mode", '"auto"', '"review"')
    return desk


@pytest.fixture
def github(reviewed, proxy):
    """It has the pull request for Monday's weights."""
    github = GitHub(proxy, reviewed.hub, reviewed.now)
    reviewed.env |= github.env
    reviewed.run("08:00").ok()
    return github


def days_asked(desk):
    return [event["day"][5:] for event in desk.events("StrategyDecided")]


def test_sales_come_first_and_buys_are_sized_at_the_price_of_the_moment(desk):
    desk.follow("{'AAA': 0.9} if market.day.weekday() == 0 else {'AAA': 0.2, 'BBB': 0.7}", "daily")
    desk.run("09:35").ok()
    desk.run("Tue 08:00").ok()
    desk.at("09:34").set_price("BBB", 250)
    desk.run("09:35").ok()
    assert [(o.side, o.symbol, o.filled_qty) for o in desk.orders()] == [
        ("buy", "AAA", 449),
        ("sell", "AAA", 349),
        ("buy", "BBB", 279),  # $70,000 at an ask of $250.01.
    ]
    assert desk.alerts() == [] and not desk.events("Researched") and not desk.events("PlanAdopted")


def stopped(desk):
    desk.set_price("AAA", 170)


def sold_by_hand(desk):
    for order in desk.books.open_orders("AAA"):
        desk.books.cancel(order)
    desk.books.manual("sell", "AAA", desk.held()["AAA"])


def sold_on_request(desk):
    desk.control("STATUS: ACTIVE", f"SELL: cautious AAA ALL {desk.today()}")


@pytest.mark.parametrize("sale", [stopped, sold_by_hand, sold_on_request])
def test_a_holding_that_was_sold_short_of_its_weight_waits_for_a_new_weight(desk, sale):
    desk.follow({"AAA": 0.4}, "weekly").with_stops()
    desk.alpaca.on("POST /v2/orders", lambda _: desk.books.fill_in_pieces("AAA", (0, 20)), times=2, when=is_buy)
    desk.run("09:35").ok()
    assert desk.held() == {"AAA": 40}
    sale(desk.at("Tue 09:31"))
    for when in ("Tue 09:35", "Wed 09:35", "Thu 09:35"):
        desk.run(when).ok()
        assert desk.held() == {}
    desk.run("Mon 09:35").ok()
    assert desk.held()["AAA"] > 190


def is_buy(request):
    return request.json()["side"] == "buy"


def test_a_weight_that_was_not_reached_is_bought_on_the_next_day(desk):
    desk.follow({"AAA": 0.4})
    desk.alpaca.on("POST /v2/orders", lambda _: desk.books.fill_in_pieces("AAA", (0, 20)), times=2)
    desk.run("09:35").ok()
    desk.run("12:30").ok()
    assert desk.held() == {"AAA": 40} and desk.events("Rebalanced")[-1]["held_back"] == {"AAA": "NOT_FILLED"}
    desk.run("Tue 09:35").ok()
    assert desk.held() == {"AAA": 199} and days_asked(desk) == ["03-02"]


def test_a_loss_cut_made_while_git_was_down_is_not_bought_back(tmp_path, proxy):
    desk = LivePortfolio(tmp_path, proxy).follow({"AAA": 0.4})
    desk.limit("loss_cut_pct", '"off"', 7)
    desk.alpaca.on("POST /v2/orders", lambda _: desk.books.fill_in_pieces("AAA", (0, 20)), times=2)
    desk.run("09:35").ok()
    desk.at("12:00").set_price("AAA", 180)
    desk.hub.disconnect(clone := desk.fresh_clone())
    assert desk.run("12:30", clone=clone).code and desk.held() == {}
    desk.run("Tue 09:35").ok()
    assert desk.held() == {}


def test_a_holding_sold_only_to_pass_a_split_is_bought_back(desk):
    desk.market.add_split("AAA", date(2026, 3, 4), 2)
    desk.follow(TWO).run("09:35").ok()
    desk.run("Tue 09:35").ok()
    assert desk.held() == {"BBB": 99}
    desk.at("Wed 09:30").set_price("AAA", 100)
    desk.run("09:35").ok()
    desk.run("Thu 09:35").ok()
    assert desk.held() == {"AAA": 397, "BBB": 99} and days_asked(desk) == ["03-02"]


def test_a_holding_is_bought_back_after_a_split_though_the_strategy_has_given_no_weights_yet(tmp_path, proxy):
    desk = LiveDesk(tmp_path, proxy, remote=False)
    desk.run("09:35").ok()
    desk.market.add_split("AAPL", date(2026, 3, 4), 2)
    desk.edit(files("def weights(market, book):\n    return None\n"))
    desk.run("Tue 09:35").ok()
    assert desk.books.positions == {}
    desk.at("Wed 09:30").set_price("AAPL", 100)
    desk.run("09:35").ok()
    desk.run("Thu 09:35").ok()
    assert desk.books.positions == {"AAPL": 47}  # The 24 old shares' value, at an ask of $100.01.


def test_a_change_of_strategy_drops_the_old_terms_and_keeps_the_stops(tmp_path, proxy):
    desk = LiveDesk(tmp_path, proxy, remote=False)
    desk.run("09:35").ok()
    (stop,), target = desk.books.open_orders(), desk.plan()[1]["intents"][0]["target"]
    desk.edit(files("def weights(market, book):\n    return None\n"))
    desk.at("Tue 09:31").set_price("AAPL", Decimal(target) + 1)
    desk.run("09:35").ok()
    assert desk.books.positions == {"AAPL": 24} and desk.books.open_orders() == [stop]


def test_a_new_strategy_is_asked_at_once_and_the_old_ones_weights_are_forgotten(desk):
    desk.follow(TWO).run("08:00").ok()
    desk.follow({"CCC": 0.1}, name="other").run("09:35").ok()
    assert desk.held() == {"CCC": 49}


def test_stops_that_are_turned_off_go_and_come_back_without_their_old_floor(desk):
    desk.follow(TWO).with_stops().run("09:35").ok()
    assert desk.covered() == (held := desk.held()) != {}
    desk.limit("trailing_stop_pct", 10, '"off"')
    desk.run("Tue 09:35").ok()
    desk.set_price("AAA", 150)
    assert not desk.books.open_orders()
    desk.with_stops().run("Wed 09:35").ok()
    assert desk.covered() == desk.held() == held and desk.books.open_orders("AAA")[0].stop_price == 135
    assert desk.alerts() == []


@pytest.mark.parametrize(
    ("period", "asked"),
    [
        ("daily", ["03-02", "03-03", "03-11", "03-12", "04-02"]),
        ("weekly", ["03-02", "03-11", "04-02"]),
        ("monthly", ["03-02", "04-02"]),
    ],
)
def test_the_strategy_is_asked_once_a_period_even_if_its_first_days_are_missed(desk, period, asked):
    desk.follow(TWO, period)
    for when in ("08:00", "09:35", "12:30", "Tue 09:35", "2026-03-11 09:35", "Thu 12:30", "2026-04-02 09:35"):
        desk.run(when).ok()
    assert days_asked(desk) == asked


def test_a_desk_that_is_resumed_after_the_morning_decides_and_trades_that_day(desk):
    desk.follow(TWO).control("STATUS: PAUSED")
    desk.run("09:35").ok()
    assert days_asked(desk) == []
    desk.control("STATUS: ACTIVE")
    desk.run("10:30").ok()
    assert desk.held() == {"AAA": 199, "BBB": 99}


def test_risk_off_sells_and_keeps_the_buys_for_later(desk):
    desk.follow("{'AAA': 0.4} if market.day.day == 2 else {'BBB': 0.4}", "weekly").run("09:35").ok()
    desk.control("STATUS: RISK_OFF")
    desk.run("2026-03-09 09:35").ok()
    assert desk.held() == {} and desk.events("Rebalanced")[-1]["held_back"] == {"BBB": "SWITCH"}
    desk.control("STATUS: ACTIVE")
    desk.run("Tue 09:35").ok()
    assert desk.held() == {"BBB": 199} and days_asked(desk) == ["03-02", "03-09"]


@pytest.mark.parametrize(
    ("status", "at", "held"),
    [
        ("PAUSED", "AAA", "BC"),
        ("PASUED", "AAA", "BC"),
        ("RISK_OFF", "AAA", ""),
        ("PAUSED", "DDD", "D"),
        ("RISK_OFF", "DDD", "D"),
    ],
)
def test_a_halt_amid_a_batch_withholds_the_rest_until_the_desk_is_resumed(tmp_path, proxy, status, at, held):
    desk = LivePortfolio(tmp_path, proxy, SIX).with_stops()
    desk.follow(f"dict.fromkeys({SIX[:3]} if market.day.day == 2 else {SIX[3:]}, 0.2)", "daily").run("09:35").ok()

    def halt(_):
        desk.control(f"STATUS: {status}")
        desk.moment += timedelta(seconds=5)

    desk.alpaca.on("POST /v2/orders", halt, done=True, when=lambda request: request.json()["symbol"] == at)
    for when in ("Tue 09:35", "10:00"):
        desk.run(when)
        assert desk.covered() == desk.held() == {letter * 3: 99 for letter in held}
    desk.control("STATUS: ACTIVE")
    desk.run("10:30").ok()
    assert desk.held() == dict.fromkeys(SIX[3:], 99) and set(desk.alerts()) <= {"CONTROL_INVALID"}
    desk.assert_books_agree()


def test_a_halt_that_comes_while_the_buys_are_judged_withholds_them_all(tmp_path, proxy):
    desk = LivePortfolio(tmp_path, proxy).follow(TWO)
    desk.alpaca.on("GET /v2/assets/BBB", lambda _: desk.control("STATUS: RISK_OFF"))
    desk.run("09:35").ok()
    assert desk.orders() == []


def test_reviewed_weights_are_offered_once_and_traded_once_merged(reviewed, github):
    reviewed.run("09:35").ok()
    (pull,) = github.pulls()
    assert reviewed.orders() == []
    github.merge(pull["number"])
    reviewed.run("09:50").ok()
    reviewed.run("Tue 09:35").ok()
    assert reviewed.held() == {"AAA": 199, "BBB": 99} and days_asked(reviewed) == ["03-02"]


def test_the_state_advances_once_reviewed_weights_are_merged(reviewed, proxy):
    count = "market.state.update(n=market.state.get('n', 0) + 1) or {'AAA': market.state['n'] / 10}"
    github = GitHub(proxy, reviewed.hub, reviewed.now)
    reviewed.follow(count, "daily").env |= github.env
    reviewed.run("08:00").ok()
    github.merge(github.pulls()[0]["number"])
    reviewed.run("09:35").ok()
    reviewed.run("Tue 08:00").ok()
    assert [each["weights"] for each in reviewed.events("StrategyDecided")] == [{"AAA": 0.1}, {"AAA": 0.2}]


def test_closing_the_plan_from_before_an_edit_does_not_veto_the_new_weights(reviewed, github):
    reviewed.follow({"CCC": 0.3}).run("09:35").ok()
    old, new = sorted(pull["number"] for pull in github.pulls())
    github.close(old, "owner")
    reviewed.run("09:40").ok()
    github.merge(new)
    reviewed.run("09:50").ok()
    assert reviewed.held() == {"CCC": 149} and reviewed.alerts() == []


def test_vetoed_weights_are_not_offered_again_in_their_period(reviewed, github):
    github.close(github.pulls()[0]["number"], "owner")
    for when in ("08:10", "09:35", "10:30", "Tue 09:35"):
        reviewed.run(when).ok()
    assert reviewed.orders() == [] and github.pulls() == [] and days_asked(reviewed) == ["03-02"]


def test_weights_merged_too_late_make_no_order_and_are_offered_afresh_the_next_day(reviewed, github):
    reviewed.at("12:05")
    github.merge(github.pulls()[0]["number"])
    reviewed.run().ok()
    reviewed.run("Tue 09:35").ok()
    assert reviewed.orders() == [] and len(github.pulls()) == 1 and days_asked(reviewed) == ["03-02", "03-03"]


def edited(desk):
    plan = json.loads(desk.read(PLAN))
    plan["intents"][0]["weight"] = 0.7
    desk.edit({PLAN: json.dumps(plan)})


@pytest.mark.parametrize("change", [edited, lambda desk: desk.follow({"CCC": 0.1}, name="other")])
def test_a_merged_plan_that_is_not_the_present_strategys_is_refused(reviewed, github, change):
    github.merge(github.pulls()[0]["number"])
    change(reviewed)
    assert reviewed.run("09:35").code
    assert reviewed.orders() == [] and reviewed.alerts() == ["PLAN_INVALID"]


def test_a_failed_strategy_trades_nothing_keeps_the_exits_and_is_asked_again_once_mended(desk):
    desk.limit("loss_cut_pct", '"off"', 7)
    desk.follow("{'AAA': 0.4, 'BBB': 0.2} if market.day.day == 2 else 1 / 0", "daily").run("09:35").ok()
    desk.at("Tue 09:31").set_price("BBB", 180)
    failed = desk.run("09:35")
    assert failed.code and "ZeroDivisionError" in failed.out
    assert desk.held() == {"AAA": 199} and desk.alerts() == ["STRATEGY_FAILED"]
    desk.follow({"CCC": 0.5}, "daily").run("10:30").ok()
    assert list(desk.held()) == ["CCC"] and desk.events("AlertCleared")[-1]["code"] == "STRATEGY_FAILED"


def test_coins_are_held_in_fractions_and_rebalanced_on_a_sunday(tmp_path, proxy):
    desk = LivePortfolio(tmp_path, proxy, remote=False, day=SATURDAY.date())
    coins = "kind\nBTC-USD,Bitcoin,Crypto,crypto\nETH-USD,Ether,Crypto,crypto\n"
    desk.replace("policy/instruments.csv", "kind\n", coins)
    desk.edit({PROFILE: desk.read(PROFILE).replace('"stocks"', '"crypto"').replace('= "auto"', '= "local"', 1)})
    desk.follow("{'BTC-USD': 0.5, 'ETH-USD': 0.5} if market.day.weekday() == 5 else {'ETH-USD': 0.25}", "daily")
    prices = {symbol: Decimal(history[-1][1]) for symbol, history in Coins(desk).history.items()}

    def weights(when):
        desk.run(when).ok()
        rows = cli.bullpen("ledger", "show", "--profile", "cautious", "--json", "--desk", desk.owner).ok().json
        return {row["symbol"]: float(Decimal(row["qty"]) * prices[row["symbol"]]) / 1e5 for row in rows["positions"]}

    assert weights("07:00") == pytest.approx({"BTC-USD": 0.5, "ETH-USD": 0.5}, abs=0.003)
    assert weights("Sun 07:00") == pytest.approx({"ETH-USD": 0.25}, abs=0.003)
    assert desk.alerts() == []


WEIGHT = {"action": "weight", "symbol": "AAPL", "weight": 0.1}


def put_plan(desk, engine, intent):
    plan = {"version": 2, "id": "2026-03-02-1", "profile": "cautious", "day": "2026-03-02", "engine": engine}
    desk.edit({PLAN: json.dumps(plan | {"packet_sha256": "0" * 64, "intents": [intent]})})


@pytest.mark.parametrize("provider", ["heuristic", "outside"])
@pytest.mark.parametrize("engine", ["weights", "outside"])
def test_a_plan_of_weights_is_refused_where_research_proposes(tmp_path, proxy, provider, engine):
    desk = LiveDesk(tmp_path, proxy, remote=False)
    desk.edit({"policy/agents.toml": f'version = 1\nprovider = "{provider}"\n'})
    put_plan(desk, engine, WEIGHT)
    refused = desk.run("09:35")
    assert refused.code and "claims to be a strategy's" in refused.out
    assert desk.orders() == [] and not desk.events("WeightsSet")


def test_a_researched_buy_gains_nothing_by_naming_the_strategy_as_its_engine(tmp_path, proxy):
    desk = LiveDesk(tmp_path, proxy, remote=False)
    desk.run("08:00").ok()
    desk.edit({PLAN: json.dumps(desk.plan()[1] | {"engine": "weights"})})
    assert desk.run("09:35").code and desk.orders() == [] and desk.alerts() == ["PLAN_INVALID"]


@pytest.mark.parametrize(
    ("engine", "intent"),
    [("weights", WEIGHT | {"symbol": "CCC"}), ("outside", {"action": "exit", "symbol": "AAA", "reason": "Weak."})],
)
def test_a_portfolio_refuses_any_plan_and_holds_its_own_weights(desk, engine, intent):
    put_plan(desk.follow(TWO), engine, intent)
    refused = desk.run("09:35")
    assert refused.code and "the strategy did not make this plan" in refused.out
    desk.run("12:30")
    assert desk.held() == {"AAA": 199, "BBB": 99} and not desk.events("SellJudged")
