"""The league's race as a chart: each entrant's evidence, on its way to the line that it must cross."""

import math

from bot.league.table import EntrantRow, LeagueTable
from bot.reports.site.charts import Chart, Shape, date_labels
from bot.reports.site.wording import evidence, long_day

COLOURS = ("own", "benchmark", "equal", "heuristic", "rose")  # For the first in the table. The others are grey.
LEAST_POWER, MOST_POWER = -2, 4  # Of ten. Evidence beyond these runs along the chart's edge.


def race(table: LeagueTable) -> Chart:
    """A round has one place, and the start has one more. At least one round must have its result."""
    rows = [row for row in table.entrants if row.race]
    days = sorted({point.day for row in rows for point in row.race})
    index = {day: at for at, day in enumerate(days, 1)}
    places = [round(100 * at / len(days), 2) for at in range(len(days) + 1)]
    powers = [_power(point.evidence) for row in rows for point in row.race]
    low = math.floor(min(*powers, -0.01))
    high = math.ceil(max(*powers, _power(table.evidence_needed)))

    def height(held: float) -> float:
        return round(100 * (high - _power(held)) / (high - low), 2)

    def values(row: EntrantRow) -> dict[int, float]:
        return {index[row.race[0].day] - 1: 1.0} | {index[point.day]: point.evidence for point in row.race}

    def path(row: EntrantRow) -> str:
        return "M" + " ".join(f"{places[at]:g},{height(held):g}" for at, held in values(row).items())

    def shape(style: str, row: EntrantRow) -> Shape:
        known = values(row)
        readings = [evidence(known[at]) if at in known else "–" for at in range(max(known) + 1)]
        return Shape(style, row.name, path(row), readings)

    shapes = [shape(style, row) for style, row in zip((*COLOURS, "others"), rows, strict=False)]
    if (others := rows[len(COLOURS) :])[1:]:
        shapes[-1] = Shape("others", f"{len(others)} others", "".join(map(path, others)), [""] * len(places))
    needed = table.evidence_needed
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


def _power(held: float) -> float:
    return min(math.log10(max(held, 10**LEAST_POWER)), MOST_POWER)
