"""The peers' job: each month, equal parts of the ten stocks that rose most in a year, at 3 bps a trade.

Call it with `bt` or `vectorbt`, the data folder and the first day. Each is set up for speed: it reads only the closes,
gets its weights ready made by pandas, pays no dividend and writes nothing.
"""

import json
import sys
from pathlib import Path

import pandas as pd

DAYS, TOP, COST, CASH = 252, 10, 0.0003, 100_000


def weights_of(close, first, days=DAYS, top=TOP):
    """For the first trading day of each month, from the closes before it."""
    gain = close.shift(1) / close.shift(1 + days) - 1
    gain = gain.loc[first:]
    monthly = gain[~gain.index.to_period("M").duplicated()]
    return (monthly.rank(axis=1, ascending=False, method="first") <= top) / top


def with_bt(close, first):
    import bt

    strategy = bt.Strategy("strongest", [bt.algos.WeighTarget(weights_of(close, first)), bt.algos.Rebalance()])
    test = bt.Backtest(strategy, close.loc[first:], initial_capital=CASH, commissions=lambda q, p: abs(q) * p * COST)
    test.run()
    return test.strategy.values.iloc[-1]


def with_vectorbt(close, first):
    import vectorbt as vbt

    traded = close.loc[first:]
    size = weights_of(close, first).reindex(traded.index)
    how = {"size_type": "targetpercent", "group_by": True, "cash_sharing": True, "call_seq": "auto"}
    return vbt.Portfolio.from_orders(traded, size, fees=COST, init_cash=CASH, **how).final_value()


def main(peer, folder, first):
    files = sorted(path for path in Path(folder, "daily").glob("*.csv") if path.stem != "SPY")
    read = {path.stem: pd.read_csv(path, usecols=["date", "close"], index_col="date")["close"] for path in files}
    close = pd.DataFrame(read).ffill()
    close.index = pd.to_datetime(close.index)
    equity = {"bt": with_bt, "vectorbt": with_vectorbt}[peer](close, first)
    print(json.dumps({"return_pct": round(100 * (equity / CASH - 1), 2)}))


if __name__ == "__main__":
    main(*sys.argv[1:])
