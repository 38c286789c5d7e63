"""alphalens-reloaded on a league's scores: each entrant's rank correlations, and its returns by fifths. No plots.

It is given only the opens of the rounds' days, so that one period is one round and it has no daily work to do.
"""

import json
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from alphalens import performance, utils

folder, stored = Path(sys.argv[1]), dict(np.load(sys.argv[2]))
days, symbols = pd.to_datetime(stored.pop("days")), stored.pop("symbols").tolist()
opens = {s: pd.read_csv(folder / "daily" / f"{s}.csv", usecols=[0, 1], index_col=0).iloc[:, 0] for s in symbols}
prices = pd.DataFrame(opens).loc[days.strftime("%Y-%m-%d")].set_axis(days)
means = {}
for name, scores in stored.items():
    factor = pd.DataFrame(scores, days, symbols).stack().dropna()
    clean = utils.get_clean_factor_and_forward_returns(factor, prices, periods=(1,), filter_zscore=None)
    means[name] = performance.factor_information_coefficient(clean).iloc[:, 0].mean()
    performance.mean_return_by_quantile(clean)
sys.stdout.write(json.dumps(means) + "\n")
