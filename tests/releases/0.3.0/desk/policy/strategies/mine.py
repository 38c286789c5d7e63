def scores(market):
    return dict(zip(market.symbols, market.close[-1] / market.close[-20]))
