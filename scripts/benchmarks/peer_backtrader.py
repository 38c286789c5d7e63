"""The peer's job: 5% of equity when the close is above its 50-day mean and its close 20 days before; a 10% trail.

It is set up for speed: preloaded data, vectorised indicators, and no observers or analysers.
"""

import sys
from pathlib import Path

import backtrader as bt


class Trend(bt.Strategy):
    def __init__(self):
        self.means = {data: bt.indicators.SMA(data.close, period=50) for data in self.datas}
        self.engaged = set()
        self.fills = 0

    def next(self):
        for data in self.datas:
            close = data.close[0]
            if data not in self.engaged and close > self.means[data][0] and close > data.close[-20]:
                budget = 0.05 * self.broker.getvalue()
                if budget <= self.broker.getcash() and (size := int(budget / close)):
                    self.engaged.add(data)
                    self.buy(data, size=size)

    def notify_order(self, order):
        if order.alive():
            return
        self.fills += order.status == order.Completed
        if order.status == order.Completed and order.isbuy():
            self.sell(order.data, size=order.executed.size, exectype=bt.Order.StopTrail, trailpercent=0.10)
        else:
            self.engaged.discard(order.data)


cerebro = bt.Cerebro(stdstats=False)
for path in sorted(Path(sys.argv[1], "daily").glob("*.csv")):
    if path.stem != "SPY":
        cerebro.adddata(bt.feeds.GenericCSVData(dataname=str(path), dtformat="%Y-%m-%d", openinterest=-1))
cerebro.broker.setcash(100_000)
cerebro.addstrategy(Trend)
print(f'{{"fills": {cerebro.run()[0].fills}}}')
