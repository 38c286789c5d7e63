"""The peer's job: 5% of equity when the close is above its 50-day mean and its close 20 days before; a 10% trail.

It is set up for speed: preloaded data, vectorised indicators, and no observers or analysers.
After the folder may come two lists, of trails and of shares of equity, whose grid `optstrategy` runs on every core.
"""

import sys
from pathlib import Path

# The tests install TA-Lib. backtrader would load it, and pandas with it, though this job needs neither.
sys.modules["talib"] = None
import backtrader as bt  # noqa: E402


class Trend(bt.Strategy):
    params = (("trail_pct", 10), ("position_pct", 5))

    def __init__(self):
        self.means = {data: bt.indicators.SMA(data.close, period=50) for data in self.datas}
        self.engaged = set()
        self.fills = 0

    def next(self):
        for data in self.datas:
            close = data.close[0]
            if data not in self.engaged and close > self.means[data][0] and close > data.close[-20]:
                budget = self.p.position_pct / 100 * self.broker.getvalue()
                if budget <= self.broker.getcash() and (size := int(budget / close)):
                    self.engaged.add(data)
                    self.buy(data, size=size)

    def notify_order(self, order):
        if order.alive():
            return
        self.fills += order.status == order.Completed
        if order.status == order.Completed and order.isbuy():
            trail = self.p.trail_pct / 100
            self.sell(order.data, size=order.executed.size, exectype=bt.Order.StopTrail, trailpercent=trail)
        else:
            self.engaged.discard(order.data)


def main(folder, *grid):
    cerebro = bt.Cerebro(stdstats=False)
    for path in sorted(Path(folder, "daily").glob("*.csv")):
        if path.stem != "SPY":
            cerebro.adddata(bt.feeds.GenericCSVData(dataname=str(path), dtformat="%Y-%m-%d", openinterest=-1))
    cerebro.broker.setcash(100_000)
    if grid:
        trails, positions = ([float(value) for value in values.split(",")] for values in grid)
        cerebro.optstrategy(Trend, trail_pct=trails, position_pct=positions)
        print(f'{{"variants": {len(cerebro.run())}}}')
    else:
        cerebro.addstrategy(Trend)
        print(f'{{"fills": {cerebro.run()[0].fills}}}')


if __name__ == "__main__":
    main(*sys.argv[1:])
