"""Charts each league entrant's evidence of skill over time, with the threshold at which it beats luck."""

import math
from collections.abc import Sequence
from itertools import chain, repeat

from bot.league.table import EntrantRow
from bot.reports.league import evidence
from bot.reports.site.charts import Chart, Shape, date_labels
from bot.reports.site.wording import long_day

COLOURS = ("own", "benchmark", "equal", "heuristic", "rose")  # Lines after the fifth are grey until they are picked.
LEAST_POWER, MOST_POWER = -2, 4  # The axis spans at most these powers of ten. A line beyond them runs along its edge.


def race(entrants: Sequence[EntrantRow], needed: float) -> Chart | None:
    """Each round is one step across, after a first point for the start. None if no entrant has a scored week."""
    if not (rows := [row for row in entrants if row.rounds]):
        return None
    days = sorted({point.day for row in rows for point in row.race})
    index = {day: at for at, day in enumerate(days, 1)}
    places = [round(100 * at / len(days), 2) for at in range(len(days) + 1)]
    powers = [_power(point.evidence) for row in rows for point in row.race]
    low = math.floor(min(*powers, -0.01))
    high = math.ceil(max(*powers, _power(needed)))

    def height(e_value: float) -> float:
        return round(100 * (high - _power(e_value)) / (high - low), 2)

    def shape(row: EntrantRow, style: str) -> Shape:
        known = {index[row.race[0].day] - 1: 1.0} | {index[point.day]: point.evidence for point in row.race}
        path = "M" + " ".join(f"{places[at]:g},{height(e_value):g}" for at, e_value in known.items())
        readings = [evidence(known[at]) if at in known else "–" for at in range(max(known) + 1)]
        return Shape(style, row.name, path, readings)

    shapes = list(map(shape, rows, chain(COLOURS, repeat("others"))))
    shapes.append(Shape("needed", "Needed to beat luck", f"M0,{height(needed):g}H100", [f"{needed:g}"] * len(places)))
    return Chart(
        shapes=shapes,
        levels=[(height(10**power), f"{10**power:,}") for power in range(low, high + 1)],
        dates=date_labels(days),
        marks=[],
        days=["At the start", *(f"Week of {long_day(day)}" for day in days)],
        places=places,
        is_log=True,
    )


def _power(e_value: float) -> float:
    return min(math.log10(max(e_value, 10**LEAST_POWER)), MOST_POWER)
