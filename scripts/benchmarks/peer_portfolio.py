"""The peers' job: each month, equal parts of the ten stocks that rose most in a year, at 3 bps a trade.

Call it with `bt` or `vectorbt`, the data folder and the first day, and for several variants with lists of days and of
counts. Each peer is set up for speed: it reads only the closes, gets its weights ready made by pandas, pays no dividend
and writes nothing. bt runs its variants on every core, and vectorbt runs all of its own in one call.
"""

import json
import sys
from functools import partial
from itertools import product
from multiprocessing import Pool
from pathlib import Path

import pandas as pd

COST, CASH = 0.0003, 100_000


def weights_of(close, first, days, top):
    """For the first trading day of each month, from the closes before it."""
    traded = close.loc[first:].index
    monthly = traded[~traded.to_period("M").duplicated()]
    rows = close.index.get_indexer(monthly) - 1
    gain = pd.DataFrame(close.values[rows] / close.values[rows - days], monthly, close.columns)
    return (gain.rank(axis=1, ascending=False, method="first") <= top) / top


def one_with_bt(traded, weights):
    import bt

    strategy = bt.Strategy("strongest", [bt.algos.WeighTarget(weights), bt.algos.Rebalance()])
    test = bt.Backtest(strategy, traded, initial_capital=CASH, commissions=lambda q, p: abs(q) * p * COST)
    test.run()
    return test.strategy.values.iloc[-1]


def with_bt(traded, variants):
    import bt  # noqa: F401  It is imported before the fork, so that the processes share that work.

    if len(variants) == 1:
        return [one_with_bt(traded, *variants)]
    with Pool() as pool:
        return pool.map(partial(one_with_bt, traded), variants)


def with_vectorbt(traded, variants):
    import vectorbt as vbt

    keys = pd.RangeIndex(len(variants), name="variant")
    size = pd.concat(variants, axis=1, keys=keys).reindex(traded.index)
    close = traded.vbt.tile(len(variants), keys=keys)
    how = {"size_type": "targetpercent", "group_by": "variant", "cash_sharing": True, "call_seq": "auto"}
    return pd.Series(vbt.Portfolio.from_orders(close, size, fees=COST, init_cash=CASH, **how).final_value())


def main(peer, folder, first, days="252", tops="10"):
    files = sorted(path for path in Path(folder, "daily").glob("*.csv") if path.stem != "SPY")
    read = {path.stem: pd.read_csv(path, usecols=["date", "close"], index_col="date")["close"] for path in files}
    close = pd.DataFrame(read).ffill()
    close.index = pd.to_datetime(close.index)
    grid = product(map(int, days.split(",")), map(int, tops.split(",")))
    variants = [weights_of(close, first, *values) for values in grid]
    equities = {"bt": with_bt, "vectorbt": with_vectorbt}[peer](close.loc[first:], variants)
    print(json.dumps({"return_pct": round(100 * (max(equities) / CASH - 1), 2)}))


if __name__ == "__main__":
    main(*sys.argv[1:])
