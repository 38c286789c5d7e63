"""Charts over time: their lines, and their geometry in percentages of the plot, so that they fit any width."""

import math
from bisect import bisect_left
from collections.abc import Callable, Sequence
from datetime import date
from itertools import pairwise

from msgspec import Struct

from bot.core.text import dollars, minus, priced
from bot.reports.scoreboard import Scoreboard
from bot.reports.site.wording import gain, long_day
from bot.reports.timeline import setup_words
from bot.reports.trades import PricePoint

MOST_POINTS = 400
MOST_DATES = 6
LABEL_ROOM_PCT = 23
FLATTEST = 0.004  # The axis spans at least this range, so that a nearly flat line is not magnified.
LOG_FROM = 3  # The axis is logarithmic when the highest value is more than this many times the lowest.
_LOG_TICKS = (0.01, 0.1, 0.25, 0.5, 0.75, 1, 1.5, 2, 3, 5, 10, 20, 50, 100, 1000)
SAME_LINE = 0.001  # Two growth curves that stay this close look like one line.
_POINT_NAMES = {"close": "at the close", "seen": "in market hours", "buy": "bought", "sell": "sold"}


class Series(Struct, frozen=True):
    """A growth curve that starts at 1, and may end before the chart does. With `lower` it is drawn as a band."""

    style: str
    name: str
    values: Sequence[float]
    lower: Sequence[float] | None = None


class Shape(Struct, frozen=True):
    style: str
    name: str
    path: str
    readings: list[str]  # The line's value as text on each of `Chart.days`, up to the line's end.


class Chart(Struct, frozen=True):
    shapes: list[Shape]
    levels: list[tuple[float, str]]
    dates: list[tuple[float, str]]
    marks: list[tuple[float, str]]
    days: list[str]
    places: list[float]
    is_log: bool
    dots: list[tuple[float, float, str]] = []  # Each dot's x, y and style.


def draw(
    days: Sequence[date],
    series: Sequence[Series],
    marks: Sequence[tuple[date, str]] = (),
    beside: Sequence[Series] = (),
    lines: int = 5,
) -> Chart:
    """Lays out a chart. Each series has its opening value first, and then a value for each of `days`.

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
        dates=date_labels(days),
        # A mark stands half a step before its day's close, since the change was in force during that day.
        marks=[(round(100 * min((bisect_left(days, day) + 0.5) / len(days), 1), 2), text) for day, text in marks],
        days=[long_day(days[index - 1]) if index else "At the start" for index in kept],
        places=places,
        is_log=is_log,
    )


def prices(points: Sequence[PricePoint]) -> Chart:
    """One trade's known prices, evenly spaced, with its fills as dots and the level at which a fall would sell it."""
    values = [float(each.price) for each in points]
    floors = [float(each.sells_at or 0) for each in points]
    low, high = min(filter(None, values + floors), default=0), max(values + floors)
    ticks, height = _linear_axis(low - high / 500, high + high / 500, 4, origin=0)
    places = [round(100 * index / (len(points) - 1), 2) for index in range(len(points))]
    line = " ".join([f"{x:g},{height(value):.1f}" for x, value in zip(places, values, strict=True)])
    shapes = [Shape("own", "Price", f"M{line}", list(map(priced, values)))]
    if any(floors):
        # The exit level is drawn as steps, since each value holds until the next point.
        steps = zip(places, [*places[1:], 100], floors, [0, *floors], strict=False)
        path = "".join([f"{'L' if last else 'M'}{x:g},{height(y):.1f}H{end:g}" for x, end, y, last in steps if y])
        readings = [priced(each) if each else "–" for each in floors]
        shapes.append(Shape("floor", "A fall would sell it at", path, readings))
    is_whole = all(tick == round(tick) for tick in ticks)
    days = [each.day for each in points]
    firsts = [index for index, day in enumerate(days) if not index or day != days[index - 1]]
    return Chart(
        shapes=shapes,
        levels=[(round(height(tick), 2), dollars(tick, 0) if is_whole else priced(tick)) for tick in ticks],
        dates=_day_labels([(places[index], days[index]) for index in firsts]),
        marks=[],
        days=[f"{long_day(each.day)}, {_POINT_NAMES[each.kind]}" for each in points],
        places=places,
        is_log=False,
        dots=[
            (x, round(height(value), 1), each.kind)
            for x, value, each in zip(places, values, points, strict=True)
            if each.kind in ("buy", "sell")
        ],
    )


def spread(values: Sequence[float], own: float) -> tuple[list[tuple[float, int]], float]:
    """Lays out a dot plot. Returns each value's x and its height in its stack, and the x of `own`."""
    low, high = min(*values, own), max(*values, own)

    def place(value: float) -> float:
        return 3 + 94 * (value - low) / (high - low) if high > low else 50

    stacks: dict[float, int] = {}
    dots = []
    for value in sorted(values):
        # Columns are counted from `own`, so that rounding moves no dot to the other side of it.
        gap = round(place(value) - place(own), 2)
        column = round(place(own) + (gap and gap // 2 * 2 + 1), 1)
        dots.append((column, stacks.get(column, 0)))
        stacks[column] = dots[-1][1] + 1
    return dots, round(place(own), 1)


def _curves(series: Sequence[Series]) -> list[Sequence[float]]:
    return [curve for each in series for curve in (each.values, each.lower) if curve]


def _thinned(last: int, curves: Sequence[Sequence[float]]) -> list[int]:
    """The indexes of the days to draw: evenly spaced ones, plus each curve's end and extremes, so no low is lost."""
    kept = set(range(0, last, math.ceil(last / MOST_POINTS)))
    for curve in curves:
        kept |= {curve.index(min(curve)), curve.index(max(curve)), len(curve) - 1}
    return sorted(kept)


def _level(growth: float) -> str:
    points = round(100 * (growth - 1), 2)
    return minus(f"{points:+,g}%") if points else "0%"


def _linear_axis(low: float, high: float, lines: int, origin: int = 1) -> tuple[list[float], Callable[[float], float]]:
    if high - low < FLATTEST and (origin or not high):
        low, high = low - FLATTEST / 2, high + FLATTEST / 2 * (high > 1)
    rough = (high - low) / lines
    unit = 10 ** math.floor(math.log10(rough))
    step = next(unit * factor for factor in (1, 2, 2.5, 5, 10) if unit * factor >= rough)
    first, last = math.floor((low - origin) / step + 1e-9), math.ceil((high - origin) / step - 1e-9)
    top, span = origin + last * step, (last - first) * step
    return [origin + count * step for count in range(first, last + 1)], lambda value: 100 * (top - value) / span


def _log_axis(low: float, high: float) -> tuple[list[float], Callable[[float], float]]:
    low, high = low / 1.03, high * 1.03
    ticks = [float(tick) for tick in _LOG_TICKS if low <= tick <= high]
    return ticks, lambda value: 100 * math.log(high / value) / math.log(high / low)


def date_labels(days: Sequence[date]) -> list[tuple[float, str]]:
    """The labels of the time axis: years or months if the chart spans at least three, and otherwise days."""
    turns = [(index, day) for index, (before, day) in enumerate(pairwise(days), 2) if day.month != before.month]
    years = [(index, str(day.year)) for index, day in turns if day.month == 1]
    if len(years) >= 3:
        return [(round(100 * at / len(days), 2), text) for at, text in years[:: math.ceil(len(years) / MOST_DATES)]]
    dated = turns if len(turns) >= 3 else enumerate(days, 1)
    return _day_labels([(round(100 * at / len(days), 2), day) for at, day in dated], with_day=len(turns) < 3)


def _day_labels(dated: Sequence[tuple[float, date]], *, with_day: bool = True) -> list[tuple[float, str]]:
    """Date labels that are far enough apart for a phone. The first label of each year names the year."""
    labels: list[tuple[float, str]] = []
    year = 0
    for place, day in dated:
        if not labels or place - labels[-1][0] >= LABEL_ROOM_PCT * (1.5 if len(labels) == 1 else 1):
            labels.append((place, f"{day.day} " * with_day + format(day, "%b" if day.year == year else "%b %Y")))
            year = day.year
    return labels


def changes_by_day(board: Scoreboard) -> list[tuple[date, str]]:
    texts: dict[date, list[str]] = {}
    for change in board.changes:
        texts.setdefault(change.day, []).append(setup_words(change))
    return [(day, " ".join(each)) for day, each in texts.items()]


def against_luck(board: Scoreboard, peers: list[Scoreboard]) -> Chart:
    assert board.curves
    beside = [series for peer in peers for series in _luck_series(peer)]
    return draw(board.curves.days, _luck_series(board), changes_by_day(board), beside)


def _luck_series(board: Scoreboard) -> list[Series]:
    assert board.curves and board.performance
    own, shadows = board.curves, board.shadows
    series = [Series("own", "The portfolio" if board.is_portfolio else "The agents", [1, *own.growth])]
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
    series = [Series("own", "The portfolio" if board.is_portfolio else "The agents", [1, *own.growth])]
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


def drawdown_chart(board: Scoreboard, peers: list[Scoreboard]) -> Chart:
    assert board.curves
    return draw(board.curves.days, [_drawdown(board)], beside=[_drawdown(peer) for peer in peers], lines=3)


def _drawdown(board: Scoreboard) -> Series:
    assert board.curves
    return Series("fall", "Drawdown", [1, *(1 + each / 100 for each in board.curves.drawdown_pct)])


def _differ(one: list[float], other: list[float]) -> bool:
    return any(abs(a - b) > SAME_LINE for a, b in zip(one, other, strict=False))
