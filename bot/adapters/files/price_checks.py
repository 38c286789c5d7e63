"""What must be true of daily prices, however they were written."""

from datetime import date

import numpy as np
from numpy.typing import NDArray

from bot.adapters.files.table import Table
from bot.core.errors import BadInput, Problem

NOISE = 1e-6  # Single-precision vendors and adjusted prices stray from the day's range by less than this share.
PRICES = ("open", "high", "low", "close")
OTHER_FIGURES = ("volume", "dividend", "split")
Columns = dict[str, NDArray[np.float64]]  # The figures by meaning, with each row's "day" and "line".


def check_rows(table: Table, columns: Columns) -> None:
    high, low = columns["high"], columns["low"]
    sound = np.ones(len(high), bool)

    def require(holds: NDArray[np.bool_], cause: str) -> None:
        if not holds.all():
            for index in np.flatnonzero(sound & ~holds):
                row = {meaning: f"{values[index]:.10g}" for meaning, values in columns.items()}
                table.report(int(row["line"]), cause.format_map(row), "Correct the row, or remove it.")
            sound[~holds] = False

    for price in PRICES:
        require((columns[price] > 1e-12) & (columns[price] < 1e12), f"{price} {{{price}}} is not a possible price")
    for figure in OTHER_FIGURES:
        if figure in columns:
            require((columns[figure] >= 0) & (columns[figure] < 1e18), f"{figure} {{{figure}}} is not possible")
    floor = low * (1 - NOISE)
    require(high >= floor, "high {high} is below low {low}")
    for price in ("open", "close"):
        inside = (columns[price] >= floor) & (columns[price] * (1 - NOISE) <= high)
        require(inside, f"{price} {{{price}}} is outside the day's range, {{low}} to {{high}}")
    if _ends_inside_a_volume(table, columns["volume"]):
        remedy = "Complete the row, or end the file with a line break if that volume is right."
        table.report(len(table.lines), "the file seems cut off within its last volume", remedy)
    table.finish()


def _ends_inside_a_volume(table: Table, volume: NDArray[np.float64]) -> bool:
    could_be = table.lines[-1] and table.columns.get("volume") == len(table.header) - 1 and len(volume) > 5
    return bool(could_be and 0 < volume[-1] < volume[-21:-1].min() / 20)


def one_row_a_day(table: Table, columns: Columns) -> Columns:
    gaps = np.diff(columns["day"])
    if (gaps <= 0).any():
        order = np.argsort(columns["day"], kind="stable")
        columns = {meaning: values[order] for meaning, values in columns.items()}
        repeated = np.diff(columns["day"]) == 0
        differs = np.any([np.diff(values) != 0 for meaning, values in columns.items() if meaning != "line"], axis=0)
        for index in np.flatnonzero(repeated & differs):
            earlier, later = map(int, columns["line"][index : index + 2])
            cause = f"{date.fromordinal(int(columns['day'][index]))} is also on line {earlier}, with other figures"
            table.report(later, cause, "Keep one row a day: these must be daily prices.")
        table.finish()
        columns = {meaning: values[np.append(True, ~repeated)] for meaning, values in columns.items()}
        gaps = np.diff(columns["day"])
    if len(gaps) >= 5 and np.count_nonzero(gaps >= 5) > 0.8 * len(gaps):
        cause = "the rows are a week or more apart, so these are not daily prices"
        raise BadInput(Problem(table.label, 0, cause, "Fetch the file again with a daily interval."))
    return columns
