"""A comparison's page and a backtest's Score page, as a reader meets them in Chromium on a phone and at a desk."""

from datetime import date

import empyrical
import pandas
import pytest

import bot
from bot.simulation.synthetic import write_market
from tests.site.test_browser import DESKTOP, OVERFLOW, PHONE, serious_findings
from tests.support import cli
from tests.support.markets import flat, rising, write_folder
from tests.support.strategies import STRONGEST

pytestmark = pytest.mark.parametrize("width", [PHONE, DESKTOP])
ROWS = "(rows) => rows.map((row) => [...row.cells].filter((cell) => cell.checkVisibility()).map((c) => c.textContent))"
LOOK = """(each) => {
  const style = getComputedStyle(each);
  if (each.tagName === "I") return [style.borderTopColor, style.borderTopStyle === "dashed"];
  return [style.stroke, style.strokeDasharray !== "none"];
}"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("compared")
    write_market(folder / "data", date(2023, 1, 1), date(2025, 4, 30), symbols=6, seed=5)
    (folder / "idea.py").write_text(STRONGEST)
    return folder


@pytest.fixture(scope="module")
def two_keys(folder):
    vary = {"params.days": [5, 20, 100], "params.top": [1, 2, 3, 4]}
    return bot.compare(folder / "data", strategy=folder / "idea.py", vary=vary, start="2023-06-01", out=folder / "two")


@pytest.fixture(scope="module")
def strategies(folder):
    vary = {"agents.strategy": ["trend", "momentum", "reversal"], "agents.holdings": [1, 3]}
    return bot.compare(folder / "data", "portfolio", vary=vary, start="2025-01-01", out=folder / "strategies")


@pytest.fixture(scope="module")
def backtest(folder, build):
    result = bot.backtest(folder / "data", strategy=folder / "idea.py", start="2024-02-01", out=folder / "one")
    return result, build(folder / "one")


def visit(page, file, width):
    page.set_viewport_size({"width": width, "height": 800})
    page.goto(file.as_uri())
    assert page.evaluate(OVERFLOW) == 0


def rows(page, table, part="tbody"):
    return page.get_by_role("group", name=table, exact=True).locator(f"{part} tr").evaluate_all(ROWS)


def number(text):
    return float(text.replace("−", "-").replace(",", "").rstrip("%"))


def test_two_keys_make_a_grid_each_keys_effect_and_a_table_that_sorts(page, folder, two_keys, width):
    visit(page, folder / "two/index.html", width)
    variants = pandas.DataFrame(two_keys.variants)
    grid = variants.pivot(index="params.top", columns="params.days", values="sharpe").round(2)
    assert rows(page, "Grid", "thead")[1] == ["top", "5", "20", "100"]
    assert [list(map(number, row)) for row in rows(page, "Grid")] == grid.reset_index().to_numpy().tolist()
    assert number(page.locator(".heat .best").inner_text()) == grid.max(axis=None)
    for key in ("days", "top"):
        means = variants.groupby(f"params.{key}").sharpe.mean().round(2).to_dict()
        assert {int(row[0]): number(row[2]) for row in rows(page, f"The effect of {key}")} == means
    assert rows(page, "Variants")[0][0] == str(two_keys.summary["best"])
    page.get_by_role("button", name="days", exact=True).click()
    assert [row[1] for row in rows(page, "Variants")] == ["5"] * 4 + ["20"] * 4 + ["100"] * 4
    for _ in range(2):
        page.get_by_role("button", name="Max drawdown").click()
    shallowest = variants.sort_values("max_drawdown_pct", ascending=False).number
    assert [int(row[0]) for row in rows(page, "Variants")] == list(shallowest)
    walk = two_keys.summary["walk_forward"]
    assert list(map(number, rows(page, "Walk-forward")[0][1:])) == [
        round(walk[name]["return_pct"], 1) for name in ("chosen", "hindsight", "average", "benchmark")
    ]
    assert not serious_findings(page)


def test_strategies_each_have_a_line_of_their_own_and_the_benchmark_has_a_row(page, folder, strategies, width):
    visit(page, folder / "strategies/index.html", width)
    [row], sharpe = rows(page, "Variants", "tfoot"), strategies.summary["benchmark_figures"]["sharpe"]
    assert row[0] == "SPY" and number(row[2 if width == PHONE else 4]) == round(sharpe, 2)
    ahead = sum(each["sharpe"] > sharpe for each in strategies.variants)
    assert f"{ahead} of the 6 variants had a higher Sharpe ratio than SPY's" in page.inner_text("main")
    lines, keys = (page.locator(f"#growth {each}").all() for each in ("path", ".legend i"))
    looks = [tuple(line.evaluate(LOOK)) for line in reversed(lines)]
    assert len(set(looks)) == 7 and looks == [tuple(key.evaluate(LOOK)) for key in keys]
    legend = page.inner_text("#growth .legend")
    assert all(strategies.comparison.name_of(each["number"]) in legend for each in strategies.variants)


def test_a_models_comparison_says_in_its_banner_that_it_is_contaminated(page, models, tmp_path, width):
    data = write_folder(tmp_path / "data", {"AAA": rising(), "SPY": flat()})
    days = ("--from", "2025-03-03", "--to", "2025-03-03", "--desk", cli.new_desk(tmp_path / "desk"))
    cli.bullpen("compare", "--data", data, "--out", tmp_path / "out", *days, *models.flags, "--vary", "model=m,n").ok()
    visit(page, tmp_path / "out/index.html", width)
    first, second = page.locator("header .banner").all_inner_texts()
    assert first.startswith("#1: Contaminated: ") and second.startswith("#2: Contaminated: ")


def test_a_backtests_page_has_its_ratios_months_and_drawdowns(page, backtest, width):
    result, built = backtest
    visit(page, built.out / "portfolio/score.html", width)
    shown = {row[0]: list(map(number, row[1:])) for row in rows(page, "What happened")}
    measures = {"CAGR": ("cagr_pct", 1), "Volatility": ("volatility_pct", 1), "Sharpe": ("sharpe", 2)}
    measures |= {"Max drawdown": ("max_drawdown_pct", 1), "Turnover, annualized": ("turnover_pct", 0)}
    for heading, (name, places) in measures.items():
        assert shown[heading] == [round(result.summary[each], places) for each in (name, f"benchmark_{name}")]
    months = empyrical.aggregate_returns(result.returns, "monthly")
    years = [empyrical.aggregate_returns(each, "yearly") for each in (result.returns, result.benchmark_returns)]
    table = rows(page, "Returns by month and year")
    assert [row[0] for row in table] == ["2025", "2024"]
    for year, *cells in table:
        expected = [*(each[int(year)] for each in years), *(months.get((int(year), month)) for month in range(1, 13))]
        assert [None if cell == "–" else number(cell) for cell in cells] == [
            each and round(100 * each, 1) for each in expected
        ]
    growth = empyrical.cum_returns(result.returns, 1)
    falls = growth / growth.cummax().clip(lower=1) - 1
    spells = falls[falls < 0].groupby((falls == 0).cumsum())
    deepest = sorted(zip(spells.min(), spells.idxmin(), strict=True))[:5]
    assert [(number(row[0]), pandas.Timestamp(row[2])) for row in rows(page, "Deepest drawdowns")] == [
        (round(100 * depth, 1), trough) for depth, trough in deepest
    ]
