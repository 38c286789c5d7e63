SYMBOLS = ["AAPL", "KO"]
HISTORY = 20


def weights(market, book):
    market.state["decisions"] = turn = market.state.get("decisions", 0) + 1
    return {"AAPL": 0.3, "KO": 0.6} if turn % 2 else {"AAPL": 0.5}
