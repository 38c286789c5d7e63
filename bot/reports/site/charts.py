"""Charts over time: their lines, and their geometry in percentages of the plot, so that they fit any width."""

import math
from bisect import bisect_left
from collections.abc import Callable, Sequence
from datetime import date
from itertools import pairwise

from msgspec import Struct

from bot.core.text import minus
from bot.reports.scoreboard import Scoreboard
from bot.reports.site.wording import gain, long_day

MOST_POINTS = 400
MOST_DATES = 6
FLATTEST = 0.004  # A line that moves less is not blown up to fill the chart.
LOG_FROM = 3  # Where the top is this many times the bottom, equal heights stand for equal ratios.
_LOG_TICKS = (0.01, 0.1, 0.25, 0.5, 0.75, 1, 1.5, 2, 3, 5, 10, 20, 50, 100, 1000)
SAME_LINE = 0.001  # Closer than this, two lines look like one.


class Series(Struct, frozen=True):
    """Growth of 1, from the chart's first day. It may end early. With `lower` it is a band."""

    style: str
    name: str
    values: Sequence[float]
    lower: Sequence[float] | None = None


class Shape(Struct, frozen=True):
    style: str
    name: str
    path: str
    readings: list[str]  # One for each of `Chart.days` that it reaches.


class Chart(Struct, frozen=True):
    shapes: list[Shape]
    levels: list[tuple[float, str]]
    dates: list[tuple[float, str]]
    marks: list[tuple[float, str]]
    days: list[str]
    places: list[float]
    is_log: bool


def draw(
    days: Sequence[date],
    series: Sequence[Series],
    marks: Sequence[tuple[date, str]] = (),
    beside: Sequence[Series] = (),
    lines: int = 5,
) -> Chart:
    """Each series starts with the opening, which has no day of its own: `days` are the closes after it.

    The axis also has room for `beside`, so that neighbouring charts can be compared by eye.
    """
    reach = _curves([*series, *beside])
    low, high = min(map(min, reach)), max(map(max, reach))
    is_log = low > 0 and high / low > LOG_FROM and high > 1
    ticks, height = _log_axis(low, high) if is_log else _linear_axis(low, high, lines)
    kept = _thinned(len(days), _curves(series))
    places = [round(100 * index / len(days), 2) for index in kept]

    def points(values: Sequence[float]) -> list[str]:
        return [f"{x:g},{height(values[i]):.2f}" for x, i in zip(places, kept, strict=True) if i < len(values)]

    def shape(each: Series) -> Shape:
        readings = [gain(100 * (each.values[i] - 1)) for i in kept if i < len(each.values)]
        outline = points(each.values)
        if each.lower:
            outline += reversed(points(each.lower))
            readings = [f"{gain(100 * (each.lower[i] - 1))} to {top}" for i, top in zip(kept, readings, strict=False)]
        elif each.style == "fall":
            outline.append(f"100,{height(1):.2f}")
        return Shape(each.style, each.name, f"M{' '.join(outline)}", readings)

    return Chart(
        shapes=[shape(each) for each in series],
        levels=[(round(height(tick), 2), _level(tick)) for tick in ticks],
        dates=_dates(days),
        # A change takes effect before its day's close.
        marks=[(round(100 * min((bisect_left(days, day) + 0.5) / len(days), 1), 2), text) for day, text in marks],
        days=[long_day(days[index - 1]) if index else "At the start" for index in kept],
        places=places,
        is_log=is_log,
    )


def spread(values: Sequence[float], own: float) -> tuple[list[tuple[float, int]], float]:
    """A dot plot: each value's place and its height in its stack, and the place of `own`."""
    low, high = min(*values, own), max(*values, own)

    def place(value: float) -> float:
        return 3 + 94 * (value - low) / (high - low) if high > low else 50

    stacks: dict[float, int] = {}
    dots = []
    for value in sorted(values):
        # Counted from `own`, so that no dot is rounded onto its other side.
        gap = round(place(value) - place(own), 2)
        column = round(place(own) + (gap and gap // 2 * 2 + 1), 1)
        dots.append((column, stacks.get(column, 0)))
        stacks[column] = dots[-1][1] + 1
    return dots, round(place(own), 1)


def _curves(series: Sequence[Series]) -> list[Sequence[float]]:
    return [curve for each in series for curve in (each.values, each.lower) if curve]


def _thinned(last: int, curves: Sequence[Sequence[float]]) -> list[int]:
    """Evenly spaced days, with every curve's end and extremes, so that thinning hides no worst fall."""
    kept = set(range(0, last, math.ceil(last / MOST_POINTS)))
    for curve in curves:
        kept |= {curve.index(min(curve)), curve.index(max(curve)), len(curve) - 1}
    return sorted(kept)


def _level(growth: float) -> str:
    points = round(100 * (growth - 1), 2)
    return minus(f"{points:+,g}%") if points else "0%"


def _linear_axis(low: float, high: float, lines: int) -> tuple[list[float], Callable[[float], float]]:
    if high - low < FLATTEST:
        low, high = low - FLATTEST / 2, high + FLATTEST / 2 * (high > 1)
    rough = (high - low) / lines
    unit = 10 ** math.floor(math.log10(rough))
    step = next(unit * factor for factor in (1, 2, 2.5, 5, 10) if unit * factor >= rough)
    first, last = math.floor((low - 1) / step + 1e-9), math.ceil((high - 1) / step - 1e-9)
    top, span = 1 + last * step, (last - first) * step
    return [1 + count * step for count in range(first, last + 1)], lambda value: 100 * (top - value) / span


def _log_axis(low: float, high: float) -> tuple[list[float], Callable[[float], float]]:
    low, high = low / 1.03, high * 1.03
    ticks = [float(tick) for tick in _LOG_TICKS if low <= tick <= high]
    return ticks, lambda value: 100 * math.log(high / value) / math.log(high / low)


def _dates(days: Sequence[date]) -> list[tuple[float, str]]:
    """The starts of years or of months where the chart has enough of them, or else days."""
    turns = [(index, day) for index, (before, day) in enumerate(pairwise(days), 2) if day.month != before.month]
    years = [(index, str(day.year)) for index, day in turns if day.month == 1]
    months = [(index, format(day, "%Y" if day.month == 1 else "%b")) for index, day in turns]
    single = [(index, f"{day.day} {day:%b}") for index, day in enumerate(days, 1)]
    labels = years if len(years) >= 3 else months if len(months) >= 3 else single
    return [(round(100 * at / len(days), 2), text) for at, text in labels[:: math.ceil(len(labels) / MOST_DATES)]]


def changes_by_day(board: Scoreboard) -> list[tuple[date, str]]:
    texts: dict[date, list[str]] = {}
    for change in board.changes:
        texts.setdefault(change.day, []).append(f"The {change.part} changed to {change.value}.")
    return [(day, " ".join(each)) for day, each in texts.items()]


def against_luck(board: Scoreboard, peers: list[Scoreboard]) -> Chart:
    assert board.curves
    beside = [series for peer in peers for series in _luck_series(peer)]
    return draw(board.curves.days, _luck_series(board), changes_by_day(board), beside)


def _luck_series(board: Scoreboard) -> list[Series]:
    assert board.curves and board.performance
    own, shadows = board.curves, board.shadows
    series = [Series("own", "The agents", [1, *own.growth])]
    if shadows and _differ(shadows.replay, own.growth):
        series.append(Series("replay", "Their plans, on the pickers' terms", [1, *shadows.replay]))
    if own.benchmark:
        series.append(Series("benchmark", board.performance.benchmark, [1, *own.benchmark]))
    if shadows:
        series.append(Series("band", "Luck: 9 in 10 pickers", [1, *shadows.luck_high], [1, *shadows.luck_low]))
    return series


def against_simple_rules(board: Scoreboard) -> Chart:
    assert board.curves and board.performance
    own, shadows = board.curves, board.shadows
    series = [Series("own", "The agents", [1, *own.growth])]
    if own.benchmark_at_exposure:
        name = f"{board.performance.benchmark}, at the same exposure"
        series.append(Series("benchmark", name, [1, *own.benchmark_at_exposure]))
    if shadows:
        hidden = "" if _differ(shadows.heuristic, own.growth) else " (same line as the agents)"
        series += [
            Series("heuristic", f"The heuristic engine{hidden}", [1, *shadows.heuristic]),
            Series("equal", "Equal weight, fully invested", [1, *shadows.equal_weight]),
            Series("median", "The median random picker", [1, *shadows.luck_median]),
        ]
    return draw(own.days, series, changes_by_day(board))


def falls(board: Scoreboard, peers: list[Scoreboard]) -> Chart:
    assert board.curves
    return draw(board.curves.days, [_fall(board)], beside=[_fall(peer) for peer in peers], lines=3)


def _fall(board: Scoreboard) -> Series:
    assert board.curves
    return Series("fall", "Drawdown", [1, *(1 + each / 100 for each in board.curves.drawdown_pct)])


def _differ(one: list[float], other: list[float]) -> bool:
    return any(abs(a - b) > SAME_LINE for a, b in zip(one, other, strict=False))
