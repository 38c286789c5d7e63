import gc
import re
import subprocess
import sys
import weakref
from base64 import b64decode
from datetime import UTC, date, datetime
from xml.etree import ElementTree

import pytest

import bot
from bot.simulation.backtest import Backtest
from bot.simulation.synthetic import write_market
from tests.support.cli import ROOT, bullpen


@pytest.fixture(scope="module")
def prices(tmp_path_factory):
    folder = tmp_path_factory.mktemp("api") / "prices"
    write_market(folder, date(2024, 6, 1), date(2025, 4, 30), symbols=10, seed=3)
    return folder


def command(prices, out, *more):
    return bullpen("backtest", "--data", prices, "--profile", "cautious", "--out", out, "--json", *more)


def test_the_manuals_example_runs_and_agrees_with_the_command(prices, monkeypatch):
    monkeypatch.chdir(prices.parent)
    made = {}
    exec(re.search(r"```python\n(.*?)```", (ROOT / "docs/backtest.md").read_text(), re.DOTALL)[1], made)
    result, tight, desk = made["result"], made["tight"], made["desk"]
    assert {path.name for path in prices.parent.iterdir()} == {"prices", "tight"}
    assert made["stopped"] and tight.summary["ledger_sha256"] != result.summary["ledger_sha256"]
    assert len(tight.fills) == tight.summary["fills"]
    assert tight.equity[-1]["equity"] == tight.summary["final_equity"]
    assert {type(fill["price"]) for fill in tight.fills} == {float}
    assert any(row["approved"] and row["side"] == "buy" and row["reason"] for row in tight.decisions)
    saved = desk.results("cautious")
    assert (saved.equity, saved.fills, saved.trades) == (tight.equity, tight.fills, tight.trades)
    assert (
        command(prices, "tight", "--from", "2025-01-01", "--set", "limits.trailing_stop_pct=4%").json == tight.summary
    )


def test_a_saved_backtest_keeps_the_settings_that_it_ran_under(prices, tmp_path):
    settings = {"limits.trailing_stop_pct": 4.5, "limits.order_pct": "0.9%", "agents.analysts": ["market"]}
    first = bot.backtest(prices, settings=settings, start=datetime(2025, 4, 1, tzinfo=UTC), out=tmp_path)
    again = bot.backtest(prices, desk=tmp_path, start="2025-04-01", out=tmp_path / "again")
    assert again.summary["ledger_sha256"] == first.summary["ledger_sha256"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"settings": {"limits.trailing_stop": 12}}, "trailing_stop_pct"),
        ({"settings": {"limits.trailing_stop_pct": 0.12}}, "could mean 0.12% or 12%"),
        ({"settings": {"limits.trailing_stop_pct": 100}}, "^settings: .* less than 100"),
        ({"settings": {"limits": 3}}, "`limits` cannot be"),
        ({"start": "March"}, "is not a date"),
        ({"start": "2025-02-01", "end": "2025-01-01"}, "is after the last"),
        ({"cash": -1}, "above 0"),
        ({"symbols": "SYN01,none"}, "no prices for NONE"),
        ({"desk": "nowhere"}, "is not a desk"),
    ],
)
def test_a_mistake_is_named_without_a_command_line_flag(prices, arguments, message):
    with pytest.raises(bot.BadInput, match=message) as raised:
        bot.backtest(prices, **arguments)
    assert " --" not in str(raised.value)


def test_each_result_shows_itself_briefly_as_a_table_and_a_chart(prices, tmp_path):
    result = bot.backtest(prices, "cautious", start="2025-04-01", out=tmp_path)
    result.figures.notes = ["<b>$5</b> or $6"]
    assert "<p>Note: &lt;b&gt;<span>$</span>5&lt;/b&gt; or <span>$</span>6</p>" in result._repr_html_()
    desk, gain = bot.open_desk(tmp_path), f"{result.summary['return_pct']:+z.1f}%"
    compared = bot.compare(prices, vary={"limits.trailing_stop_pct": [4, 10]}, start="2025-04-01", cores=1)
    equity = f"{result.summary['final_equity']:,.2f}"
    expected = [(result, gain, 2), (compared, gain, 3), (desk.score(), gain, 2), (desk.score()["cautious"], gain, 2)]
    for shown, figure, lines in [*expected, (desk.results("cautious"), equity, 2), (desk.status(), f"${equity}", 1)]:
        page = ElementTree.fromstring(shown._repr_html_())
        chart = ElementTree.fromstring(b64decode(page.find("img").get("src").partition(",")[2]))
        points = [len(line.get("points").split()) for line in chart.findall("{*}polyline")]
        assert points == [len(result.equity)] * lines
        assert figure in ["".join(cell.itertext()) for cell in page.iter("td")]
        assert figure in repr(shown) and len(repr(shown)) < 3000


def test_a_ruling_in_a_notebook_has_no_dollar_sign_that_could_start_mathematics(prices):
    opinion = bot.ask("SYN01", "2025-04-03", data=prices)
    assert opinion.markdown().count("$") == opinion._repr_markdown_().count("<span>&#36;</span>") > 1


@pytest.mark.parametrize("collecting", [True, False])
def test_a_backtest_frees_its_ledger_and_leaves_the_collector_as_it_was(prices, monkeypatch, collecting):
    ledgers, run = [], Backtest.trade
    monkeypatch.setattr(
        Backtest, "trade", lambda test, *_: (ledgers.append(weakref.ref(test.account.ledger)), run(test))
    )
    frozen = gc.get_freeze_count()
    (gc.enable if collecting else gc.disable)()
    try:
        result = bot.backtest(prices, start="2025-04-01")
        assert result.equity and ledgers[0]() is None
        assert (gc.isenabled(), gc.get_freeze_count()) == (collecting, frozen)
    finally:
        gc.enable()


def test_importing_the_package_loads_nothing_else():
    code = "import bot, sys; print(*(name for name in sys.modules if name.startswith(('bot.', 'numpy', 'pydantic'))))"
    assert subprocess.check_output([sys.executable, "-c", code], cwd=ROOT).split() == []


def test_the_command_tells_its_version():
    assert bullpen("--version").ok().out == f"bullpen {bot.__version__}\n"
