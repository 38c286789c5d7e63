"""Real prices as plain arrays, read without the product's code."""

import csv

import numpy as np


def price_table(market, symbols, first, last, column="close"):
    """A row a day and a column a symbol, from `first` to `last` (ISO dates, inclusive)."""
    columns = []
    for symbol in symbols:
        with (market / "daily" / f"{symbol}.csv").open() as file:
            columns.append([float(row[column]) for row in csv.DictReader(file) if first <= row["date"] <= last])
    return np.array(columns).T
