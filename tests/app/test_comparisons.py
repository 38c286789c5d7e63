import csv
import re
from datetime import date
from threading import Lock

import empyrical
import pandas
import pytest

import bot
from bot.core.evidence import Packet
from bot.core.grounding import ungrounded, wrong_figures
from bot.simulation.synthetic import write_market
from tests.support.cli import bullpen, new_desk
from tests.support.markets import flat, rising, rough, write_folder
from tests.support.models_desk import set_agents
from tests.support.strategies import STRONGEST

START = "2024-11-01"
PERCENTAGES = {
    "return_pct": empyrical.cum_returns_final,
    "cagr_pct": empyrical.cagr,
    "volatility_pct": empyrical.annual_volatility,
    "max_drawdown_pct": empyrical.max_drawdown,
}
OF_BENCHMARK = [f"benchmark_{name}" for name in ("sharpe", *PERCENTAGES)]
COUNTING = """
def scores(market):
    calls = market.state["calls"] = market.state.get("calls", 0) + 1
    return {market.symbols[calls % len(market.symbols)]: 1.0}
"""


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("market")
    write_market(folder, date(2023, 10, 1), date(2025, 4, 30), symbols=10, seed=3)
    return folder


def compare(data, out, *more):
    return bullpen("compare", "--data", data, "--profile", "cautious", "--out", out, "--from", START, *more)


def test_each_variant_ends_where_its_own_backtest_does(data, tmp_path):
    desk = new_desk(tmp_path / "desk")
    (desk / "policy/strategies").mkdir(exist_ok=True)
    (desk / "policy/strategies/counting.py").write_text(COUNTING)
    grid = ("--vary", "agents.strategy=trend,momentum,counting", "--vary", "limits.trailing_stop_pct=4, 12%")
    ran = compare(data, tmp_path / "out", "--desk", desk, *grid, "--set", "agents.shortlist=2", "--json").ok().json
    assert [tuple(each["settings"].values()) for each in ran["variants"]] == [
        (strategy, stop) for strategy in ("trend", "momentum", "counting") for stop in (4, 12)
    ]
    with (tmp_path / "out/equity.csv").open(encoding="utf-8-sig") as file:
        closes = list(csv.DictReader(file))
    for each in ran["variants"]:
        own = bot.backtest(data, desk=desk, start=START, settings={**each["settings"], "agents.shortlist": 2})
        assert [float(row[f"variant_{each['number']}"]) for row in closes] == [row["equity"] for row in own.equity]
        assert all(each[name] == own.summary[name] for name in ("final_equity", "fills", "max_drawdown_pct"))
    assert len({each["final_equity"] for each in ran["variants"]}) == 6
    assert ran["best"] == max(ran["variants"], key=lambda each: each["sharpe"])["number"]
    assert ran["walk_forward"] is None and "no walk-forward result" in ran["findings"][-1]


def test_the_walk_forward_and_the_ratios_are_what_pandas_and_empyrical_make_of_the_equity(tmp_path):
    write_market(data := tmp_path / "data", date(2021, 10, 1), date(2025, 4, 30), symbols=6, seed=6)
    (idea := tmp_path / "idea.py").write_text(STRONGEST)
    vary = {"params.days": [5, 20, 50], "params.top": [1, 3]}
    result = bot.compare(data, strategy=idea, vary=vary, start="2022-01-01", cores=1)
    equity = pandas.DataFrame(result.equity).set_index("date").rename(index=pandas.Timestamp)
    returns, walk = equity / equity.shift(fill_value=100_000) - 1, result.summary["walk_forward"]
    chosen = {year: returns[: str(year - 1)].apply(empyrical.sharpe_ratio).idxmax() for year in (2023, 2024, 2025)}
    assert {each["year"]: str(each["picked"]) for each in walk["choices"]} == chosen and len({*chosen.values()}) > 1
    own = bot.backtest(data, strategy=idea, start="2022-01-01")
    earned = {
        "chosen": pandas.concat(returns.loc[str(year), picked] for year, picked in chosen.items()),
        "hindsight": returns.loc["2023":, str(result.summary["best"])],
        "average": (equity / equity[:"2022"].iloc[-1]).mean(axis=1).pct_change()["2023":],
        "benchmark": own.benchmark_returns["2023":],
    }
    pairs = [(walk[name], series) for name, series in earned.items()]
    pairs += [(each, returns[str(each["number"])]) for each in result.variants]
    pairs += [(result.summary["benchmark_figures"], own.benchmark_returns), (own.summary, own.returns)]
    pairs += [({name.removeprefix("benchmark_"): own.summary[name] for name in OF_BENCHMARK}, own.benchmark_returns)]
    for figures, series in pairs:
        assert figures["sharpe"] == pytest.approx(empyrical.sharpe_ratio(series), abs=1e-6)
        assert {name: figures[name] for name in PERCENTAGES} == pytest.approx(
            {name: 100 * measure(series) for name, measure in PERCENTAGES.items()}, abs=0.0051
        )
    traded, mean_equity = (
        sum(each["qty"] * each["price"] for each in own.fills),
        pandas.DataFrame(own.equity).equity.mean(),
    )
    assert own.summary["turnover_pct"] == pytest.approx(50 * traded / mean_equity * 252 / len(equity), abs=0.0051)


def test_a_long_comparison_prints_its_best_and_keeps_every_variant_in_its_files(data, tmp_path):
    (idea := tmp_path / "idea.py").write_text(STRONGEST)
    grid = ("--vary", "params.days=5,10,20,30,40", "--vary", "params.top=1,2,3,4,5,6", "--from", "2025-04-01")
    shown = bullpen("compare", idea, "--data", data, "--out", tmp_path / "out", *grid).ok().out
    variants = pandas.read_csv(tmp_path / "out/variants.csv").sort_values("sharpe", ascending=False, kind="stable")
    listed = re.findall(r"^(\d+|SPY)\*? .*%", shown, re.MULTILINE)
    assert listed == [*map(str, variants.number[:24]), "SPY"] and "the best 24 of 30" in shown


def test_an_error_in_one_variant_names_its_values(data, tmp_path):
    (idea := tmp_path / "idea.py").write_text(STRONGEST)
    ran = bullpen("compare", idea, "--data", data, "--from", "2025-04-01", "--vary", "params.days=5,10,2000")
    assert ran.code == 2 and "with params.days=2000, on 2025-04-01" in ran.err


class Rotating:
    """It keeps state, which no variant may find as another left it."""

    def __init__(self):
        self.days, self.lock = [], Lock()

    def weights(self, market, book):
        self.days.append(market.day)
        return None if len(self.days) % 11 else dict.fromkeys(market.symbols, 0.08 if len(self.days) % 2 else 0.03)


@pytest.mark.parametrize(("seed", "strategy"), [(1, "trend"), (2, "trend"), (3, "reversal"), (4, None)])
def test_skipped_wake_ups_change_nothing_in_a_rough_market(tmp_path, seed, strategy):
    data = rough(tmp_path, seed)
    vary = {"limits.trailing_stop_pct": [4, 20], "limits.loss_cut_pct": [2, 15]}
    result = bot.compare(data, "aggro", vary=vary, strategy=strategy or Rotating(), cores=1)
    for each in result.summary["variants"]:
        own = bot.backtest(data, "aggro", settings=each["settings"], strategy=strategy or Rotating())
        assert [row[str(each["number"])] for row in result.equity] == [row["equity"] for row in own.equity]
        assert each["fills"] == own.summary["fills"] > 5


def test_a_variant_that_the_drawdown_breaker_kept_out_is_named(tmp_path):
    result = bot.compare(rough(tmp_path, 1), "aggro", vary={"limits.drawdown_breaker_pct": [40, 1]}, cores=1)
    assert [note[:24] for note in result.summary["notes"] if "breaker" in note] == ["#2: The drawdown breaker"]


def test_a_comparison_and_a_backtest_do_not_overwrite_each_other(data, tmp_path):
    vary, start = {"limits.spread_bps": [40, 41]}, "2025-04-01"
    bot.backtest(data, start=start, out=tmp_path / "one")
    for _ in range(2):
        bot.compare(data, vary=vary, start=start, out=tmp_path / "many", cores=1)
    with pytest.raises(bot.BadInput, match="holds a backtest"):
        bot.compare(data, vary=vary, start=start, out=tmp_path / "one")
    with pytest.raises(bot.BadInput, match="holds a comparison"):
        bot.backtest(data, start=start, out=tmp_path / "many")


def test_the_api_writes_nothing_and_says_when_a_setting_changes_nothing(data, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = bot.compare(data, vary={"limits.spread_bps": range(40, 42)}, start="2025-03-01", cores=1)
    assert (result.summary["winner"], result.summary["headline"]) == (None, "No difference")
    assert [row["limits.spread_bps"] for row in result.variants] == [40, 41]
    assert result.equity[-1]["2"] == result.variants[1]["final_equity"]
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("vary", "message"),
    [
        (["limits.trailing_stop=8,9"], "trailing_stop_pct"),
        (["limits.trailing_stop_pct=8,wide"], "wide"),
        (["limits.trailing_stop_pct=8,8.0"], "same value twice"),
        (["params.days=63,63.0"], "same value twice"),
        (["limits.trailing_stop_pct=8"], "from 2 to 5,000"),
        (["limits.trailing_stop_pct=8,"], "KEY=A,B,C"),
        (["agents.shortlist=1,2", "agents.shortlist=3,4"], "twice"),
        (["market=stocks,crypto"], "cannot be varied"),
        (["agents.strategy=trend,mine"], "mine.py"),
        (["agents.prompts.bull=default,Be bold"], "only to a model"),
        ([f"limits.{name}_pct=1,2,3,4,5,6,7,8,9" for name in ("order", "sector", "position", "drift")], "6,561"),
    ],
)
def test_a_bad_grid_is_refused_before_any_price_is_read(tmp_path, vary, message):
    ran = compare(tmp_path, tmp_path / "out", *(part for each in vary for part in ("--vary", each)))
    assert (ran.code, message in ran.err, (tmp_path / "out").exists()) == (2, True, False), ran.err


def test_prompts_are_costed_first_and_a_shared_question_is_paid_once(tmp_path, models):
    data = write_folder(tmp_path / "data", {"AAA": rising(), "SPY": flat()})
    set_agents(desk := new_desk(tmp_path / "desk"), "rounds = 1", "shortlist = 1")
    prompts = 'agents.prompts.trader=default,"=Buy less, <b>always</b>"'
    days = ("--from", "2025-03-03", "--to", "2025-03-05")
    options = ("--desk", desk, *days, *models.flags, "--vary", prompts, "--json")
    most = compare(data, tmp_path / "out", *options, "--estimate").ok().json["calls"]
    assert not models.calls and not (tmp_path / "out").exists()
    ran = compare(data, tmp_path / "out", *options).ok()
    assert ran.err.startswith("Estimate for 2 of the variants")
    texts = [call.text for call in models.calls]
    assert len(set(texts)) == len(texts) == ran.json["spent"]["calls"] <= most
    assert sum("Buy less" in text for text in texts) == 1
    assert "<b>always" not in (tmp_path / "out/index.html").read_text(encoding="utf-8")
    assert "'=Buy less" in (tmp_path / "out/variants.csv").read_text(encoding="utf-8")


@pytest.mark.parametrize("strategy", ["trend", "momentum"])
def test_the_heuristics_claims_pass_the_checks_that_its_backtests_leave_out(data, tmp_path, strategy):
    bot.backtest(data, "cautious", start="2025-02-01", strategy=strategy, out=tmp_path / "out")
    packets = [Packet.model_validate_json(path.read_bytes()) for path in tmp_path.glob("out/memory/*/packets/*")]
    studies = [study for packet in packets for study in packet.studies if study.assessment]
    assert len(studies) > 10
    assert [fault for study in studies for fault in (*ungrounded(study), *wrong_figures(study))] == []
