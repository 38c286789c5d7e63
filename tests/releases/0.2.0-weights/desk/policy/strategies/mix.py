def weights(market, book):
    if book.rebalanced and book.rebalanced.month == market.day.month:
        return None
    return {2: {"AAPL": 0.1, "KO": 0.1}, 3: {"AAPL": 0.1, "KO": 0.05, "MSFT": 0.1}}.get(market.day.month, {"MSFT": 0.1})
