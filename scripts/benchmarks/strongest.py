"""Each month, equal parts of the stocks that gained most."""

REBALANCE = "monthly"
PARAMS = {"days": 252, "top": 10}


def weights(market, book):
    count = market.params["top"]
    growth = market.close[-1] / market.close[-1 - market.params["days"]]
    return {market.symbols[column]: 1 / count for column in (-growth).argsort()[:count]}
