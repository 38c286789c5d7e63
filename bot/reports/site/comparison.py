"""A comparison's page and its two CSV files."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import msgspec

from bot.analytics.returns import drawdowns
from bot.reports.comparison import Comparison, Variant, mean_of
from bot.reports.journal import LABELS
from bot.reports.site.charts import Chart, Series, draw
from bot.reports.site.csv_files import as_text, sheet
from bot.reports.site.pages import page_environment

# The CSS classes of the variants' lines. With more variants than styles, the chart shows the best and a band.
STYLES = ("own", "heuristic", "equal", "rose", "replay", "heuristic dashed", "equal dashed", "rose dashed")
WALK_FORWARD_STYLES = ("own", "heuristic", "median", "benchmark")
SHADES = 5


class Group(NamedTuple):
    """The variants that have the same value of one or two of the varied keys."""

    variants: list[Variant]
    sharpe: float  # The mean Sharpe ratio of these variants.
    shade: int  # From 0 for the lowest mean among the groups to SHADES - 1 for the highest.


class Effect(NamedTuple):
    key: int  # The key's index in `Comparison.keys`.
    groups: dict[tuple[str, ...], Group]  # One group for each of the key's values.
    spread: float  # The highest mean Sharpe ratio less the lowest.


class Grid(NamedTuple):
    down: Effect
    across: Effect
    cells: dict[tuple[str, ...], Group]


def render_comparison(comparison: Comparison) -> dict[str, Iterable[str]]:
    """Each file's name, and its text in parts."""
    best, effects = comparison.curves[comparison.best - 1], _effects(comparison)
    fall = Series("fall", comparison.name_of(comparison.best), [1 + each for each in drawdowns(best)])
    page = page_environment().get_template("comparison.html")
    text = page.render(
        comparison=comparison,
        label=LABELS[comparison.label],
        growth=draw(comparison.days, _growth_series(comparison)),
        falls=draw(comparison.days, [fall], lines=3),
        walk_forward=_walk_forward_chart(comparison),
        effects=effects,
        grid=_grid(comparison, effects),
        mean_of=mean_of,
    )
    return {"index.html": [text], "variants.csv": [_variants_csv(comparison)], "equity.csv": _equity_csv(comparison)}


def _growth_series(comparison: Comparison) -> list[Series]:
    curves, ranked, start = comparison.curves, comparison.ranked(), comparison.curves[0, 0]
    shown = ranked if len(ranked) <= len(STYLES) else ranked[:1]
    series = [
        Series(style, comparison.name_of(each.number), (curves[each.number - 1] / start).tolist())
        for style, each in zip(STYLES, shown, strict=False)
    ]
    if comparison.benchmark_figures:
        series.append(Series("benchmark", comparison.benchmark, (comparison.benchmark_curve / start).tolist()))
    if shown is not ranked:
        edges = ((edge / start).tolist() for edge in (curves.max(axis=0), curves.min(axis=0)))
        series.append(Series("band", f"All {len(ranked):,} variants", *edges))
    return series


def _walk_forward_chart(comparison: Comparison) -> Chart | None:
    if not (walk := comparison.walk_forward):
        return None
    lines = zip(WALK_FORWARD_STYLES, comparison.walk_forward_names(), comparison.walk_forward_curves, strict=False)
    days = [day for day in comparison.days if day >= walk.first_day]
    return draw(days, [Series(style, name, curve.tolist()) for style, name, curve in lines])


def _groups(comparison: Comparison, *keys: int) -> dict[tuple[str, ...], Group]:
    found = comparison.groups(*keys)
    means = {values: mean_of(variants, "sharpe") for values, variants in found.items()}
    low, high = min(means.values()), max(means.values())
    return {
        values: Group(found[values], mean, round((SHADES - 1) * (mean - low) / (high - low or 1)))
        for values, mean in means.items()
    }


def _effects(comparison: Comparison) -> list[Effect]:
    """Each varied key's effect on the Sharpe ratio, largest first. Empty unless at least two keys vary."""
    effects = []
    for key in range(len(comparison.keys)):
        groups = _groups(comparison, key)
        if len(means := [group.sharpe for group in groups.values()]) > 1:
            effects.append(Effect(key, groups, max(means) - min(means)))
    return sorted(effects, key=lambda each: -each.spread) if effects[1:] else []


def _grid(comparison: Comparison, effects: list[Effect]) -> Grid | None:
    """The heat map of the two keys with the largest effect. The one with fewer values goes across, to fit a phone."""
    if not effects:
        return None
    across, down = sorted(effects[:2], key=lambda each: len(each.groups))
    return Grid(down, across, _groups(comparison, down.key, across.key))


def _variants_csv(comparison: Comparison) -> str:
    rows = [msgspec.structs.asdict(variant) for variant in comparison.variants]
    for row in rows:
        row |= {key: as_text(str(value)) for key, value in row.pop("settings").items()}
    names = list(dict.fromkeys(["number", *comparison.keys, *rows[0]]))
    return sheet(",".join(names), ([row[name] for name in names] for row in rows))


def _equity_csv(comparison: Comparison) -> Iterator[str]:
    """Yields equity.csv line by line, as it can pass 100 MB. msgspec formats numbers much faster than `csv`."""
    yield sheet(",".join(["date", *(f"variant_{variant.number}" for variant in comparison.variants)]), ())
    for day, closes in zip(comparison.days, comparison.curves.T[1:], strict=True):
        yield f"{day},{msgspec.json.encode(closes.tolist())[1:-1].decode()}\r\n"
