"""Which lines each chart of a scoreboard shows."""

from datetime import date

from bot.reports.scoreboard import Scoreboard
from bot.reports.site.charts import Chart, Series, draw

SAME_LINE = 0.001  # Closer than this, the replay would only blur the account's line.


def changes_by_day(board: Scoreboard) -> list[tuple[date, str]]:
    texts: dict[date, list[str]] = {}
    for change in board.changes:
        texts.setdefault(change.day, []).append(f"The {change.part} changed to {change.value}.")
    return [(day, " ".join(each)) for day, each in texts.items()]


def against_luck(board: Scoreboard) -> Chart:
    assert board.curves and board.performance
    own, shadows = board.curves, board.shadows
    series = [Series("own", "The agents", [1, *own.growth])]
    if shadows and any(abs(a - b) > SAME_LINE for a, b in zip(shadows.replay, own.growth, strict=False)):
        series.append(Series("replay", "Their plans, on the pickers' terms", [1, *shadows.replay]))
    if own.benchmark:
        series.append(Series("benchmark", board.performance.benchmark, [1, *own.benchmark]))
    if shadows:
        series.append(Series("band", "Luck: 9 in 10 pickers", [1, *shadows.luck_high], [1, *shadows.luck_low]))
    return draw(own.days, series, changes_by_day(board))


def against_simple_rules(board: Scoreboard) -> Chart:
    assert board.curves and board.performance
    own, shadows = board.curves, board.shadows
    series = [Series("own", "The agents", [1, *own.growth])]
    if own.benchmark_at_exposure:
        name = f"{board.performance.benchmark}, at the same exposure"
        series.append(Series("benchmark", name, [1, *own.benchmark_at_exposure]))
    if shadows:
        series += [
            Series("heuristic", "The heuristic engine", [1, *shadows.heuristic]),
            Series("equal", "Equal weight, fully invested", [1, *shadows.equal_weight]),
            Series("median", "The median random picker", [1, *shadows.luck_median]),
        ]
    return draw(own.days, series, changes_by_day(board))


def falls(board: Scoreboard) -> Chart:
    assert board.curves
    below_the_high = [1, *(1 + each / 100 for each in board.curves.drawdown_pct)]
    return draw(board.curves.days, [Series("fall", "Drawdown", below_the_high)], lines=2)
