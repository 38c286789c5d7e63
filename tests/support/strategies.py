"""The strategies that the manual shows, and a way to put one on a desk."""

import re

from tests.support.cli import ROOT

_MANUAL = (ROOT / "docs/strategies.md").read_text()
_EXAMPLES = re.findall(r"```python\n(.*?)```", _MANUAL, re.DOTALL)
DIP, TIMING = _EXAMPLES[:2]
LEARNER = next(example for example in _EXAMPLES if "sklearn" in example)
LEARNERS_PINS = re.search(r"```text\n(scikit-learn.*?)```", _MANUAL, re.DOTALL)[1]


def files(source, name="mine", settings=""):
    """What the owner commits to trade it. A source of None names a built-in."""
    agents = {"policy/agents.toml": f'version = 1\nstrategy = "{name}"\n{settings}'}
    return agents if source is None else agents | {f"policy/strategies/{name}.py": source}


STRONGEST = """
REBALANCE = "monthly"
PARAMS = {"days": 50, "top": 3}

def weights(market, book):
    days, top = market.params["days"], market.params["top"]
    return {market.symbols[at]: 1 / top for at in (market.close[-1 - days] / market.close[-1]).argsort()[:top]}
"""
