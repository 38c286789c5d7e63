"""Turns a desk's shipped `portfolio` profile on, with weights that a test chooses."""

import re

# What a portfolio's pages and messages must never say.
DEBATE_WORDS = re.compile(r"(?i)confidence|research.manager|review on|candidate|\btarget|1,000,000,000|\d ideas?\b")


def follow(desk, weights, **limits):
    """The strategy is called `mix`, and gives these weights every day."""
    text = desk.read(path := "policy/profiles/portfolio.toml")
    settings = {"enabled": "true", "broker": '"alpaca"', "# strategy": None} | limits
    for key, value in settings.items():
        line = 'strategy = "mix"' if value is None else f"{key} = {value}"
        text = re.sub(rf"(?m)^{key} = .*", line, text)
    keys = desk.books.env()  # Only one profile may have them.
    desk.env = dict.fromkeys(keys, "") | {f"PORTFOLIO_{name}": value for name, value in keys.items()}
    off = {f"policy/profiles/{name}.toml" for name in ("cautious", "aggro")}
    files = {each: desk.read(each).replace("enabled = true", "enabled = false") for each in off}
    desk.edit(files | {path: text, "policy/strategies/mix.py": f"def weights(market, book):\n    return {weights}\n"})
    return desk
