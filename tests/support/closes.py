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


def stock_returns(market, first="2016-01-01", last="2025-12-31"):
    """Ten years of daily returns of every stock in the folder."""
    symbols = sorted(path.stem for path in (market / "daily").glob("*.csv") if path.stem != "SPY")
    prices = price_table(market, symbols, first, last)
    return prices[1:] / prices[:-1] - 1
