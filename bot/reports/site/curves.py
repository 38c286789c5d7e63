"""Which lines each chart of a scoreboard shows."""

from datetime import date

from bot.reports.scoreboard import Scoreboard
from bot.reports.site.charts import Chart, Series, draw

SAME_LINE = 0.001  # Closer than this, two lines look like one.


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
