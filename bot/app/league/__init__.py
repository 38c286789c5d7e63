"""The league's use cases: its table, its weekly run, a backtest of it, and outside entrants."""
