"""A comparison's page and its two CSV files."""

import numpy as np
from msgspec.structs import asdict

from bot.analytics.returns import drawdowns
from bot.reports.comparison import Comparison
from bot.reports.journal import LABELS
from bot.reports.site.charts import Chart, Series, draw
from bot.reports.site.csv_files import as_text, sheet
from bot.reports.site.pages import page_environment

STYLES = ("own", "heuristic", "equal", "median")  # Up to this many variants each get a line, and more get a band.


def render_comparison(comparison: Comparison) -> dict[str, str]:
    """Each file's name and text."""
    growth = np.array(comparison.curves) / comparison.curves[0][0]
    best = comparison.best - 1
    fall = Series("fall", f"#{comparison.best}", [1 + each for each in drawdowns(growth[best])])
    page = page_environment().get_template("comparison.html")
    charts = {
        "growth": draw(comparison.days, _growth_series(comparison, growth.tolist())),
        "falls": draw(comparison.days, [fall], lines=3),
        "after": _after_halfway(comparison),
    }
    text = page.render(comparison=comparison, label=LABELS[comparison.label], dots=_dots(comparison), **charts)
    return {"index.html": text, "variants.csv": _variants_csv(comparison), "equity.csv": _equity_csv(comparison)}


def _growth_series(comparison: Comparison, growth: list[list[float]]) -> list[Series]:
    ranked = sorted(comparison.variants, key=lambda each: (each.number != comparison.best, -each.sharpe))
    shown = ranked if len(ranked) <= len(STYLES) else ranked[:1]
    series = [
        Series(style, comparison.name_of(each.number), growth[each.number - 1])
        for style, each in zip(STYLES, shown, strict=False)
    ]
    if curve := comparison.benchmark_curve:
        series.append(Series("benchmark", comparison.benchmark, [value / curve[0] for value in curve]))
    return series if shown is ranked else [*series, _band(growth)]


def _band(growth: list[list[float]]) -> Series:
    return Series("band", f"All {len(growth)} variants", np.max(growth, 0).tolist(), np.min(growth, 0).tolist())


def _after_halfway(comparison: Comparison) -> Chart | None:
    if not (holdout := comparison.holdout):
        return None
    start = comparison.days.index(holdout.last_day_seen) + 1
    growth = [[value / curve[start] for value in curve[start:]] for curve in comparison.curves]
    picked = Series("own", comparison.name_of(holdout.picked), growth[holdout.picked - 1])
    average = Series("median", "Their average", np.mean(growth, 0).tolist())
    return draw(comparison.days[start:], [picked, average, _band(growth)])


def _dots(comparison: Comparison) -> list[tuple[float, float, int]]:
    """Each variant's place across by its first half, and down by its second, with its number.

    Dots can hide each other, so those that the text names are drawn last.
    """
    halves = np.array([(each.first_half_sharpe, each.second_half_sharpe) for each in comparison.variants])
    low, span = halves.min(axis=0), np.ptp(halves, axis=0)
    places = np.divide(halves - low, span, out=np.full(halves.shape, 0.5), where=span > 0).tolist()
    dots = [(round(5 + 90 * x, 1), round(95 - 90 * y, 1), number) for number, (x, y) in enumerate(places, 1)]
    picked = comparison.holdout and comparison.holdout.picked
    return sorted(dots, key=lambda dot: (dot[2] == comparison.best, dot[2] == picked))


def _variants_csv(comparison: Comparison) -> str:
    rows = [asdict(variant) for variant in comparison.variants]
    for row in rows:
        row |= {key: as_text(str(value)) for key, value in row.pop("settings").items()}
    names = list(dict.fromkeys(["number", *comparison.keys, *rows[0]]))
    return sheet(",".join(names), ([row[name] for name in names] for row in rows))


def _equity_csv(comparison: Comparison) -> str:
    header = ",".join(["date", *(f"variant_{variant.number}" for variant in comparison.variants)])
    return sheet(header, zip(comparison.days, *(curve[1:] for curve in comparison.curves), strict=True))
