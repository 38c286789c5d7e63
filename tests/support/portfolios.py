"""Portfolio profiles, as an owner would add them to a desk."""

from bot.adapters.files.policy import TEMPLATE

SHIPPED = (TEMPLATE / "policy/profiles/portfolio.toml").read_text().replace("enabled = false", "enabled = true")


def files(name, source=None, strategy=None):
    """A profile of this name, which holds the strategy of the same name unless another is given."""
    profile = {
        f"policy/profiles/{name}.toml": SHIPPED.replace('# strategy = "mine"', f'strategy = "{strategy or name}"')
    }
    return profile | ({f"policy/strategies/{name}.py": source} if source else {})


def holding(weights, rebalance="monthly"):
    """The source of a strategy with constant weights."""
    return f'SYMBOLS = {list(weights)}\nREBALANCE = "{rebalance}"\n\ndef weights(market, book):\n    return {weights}\n'


def others_off(desk):
    paths = ("policy/profiles/cautious.toml", "policy/profiles/aggro.toml")
    return {path: desk.read(path).replace("version = 1\n", "version = 1\nenabled = false\n") for path in paths}
