"""The league's files under `policy/`, and an outside entrant's table of scores."""

import re
from collections.abc import Collection
from math import isfinite
from pathlib import Path

from bot.adapters.files.contracts import fit, overlay
from bot.adapters.files.listings import SYMBOL_NAMES, read_stocks, read_symbol
from bot.adapters.files.numbers import NO_VALUE, Numbers
from bot.adapters.files.policy import AGENTS, read_agents
from bot.adapters.files.table import MAX_BYTES, MAX_LINES, CsvTable, Layout, split_line
from bot.adapters.files.text import read_lines
from bot.adapters.files.toml import read_toml
from bot.core.errors import BadInput, Problem, attempt
from bot.core.league import MAX_STOCKS, Entrant, League, LeagueFile
from bot.core.market import Instrument
from bot.core.policy import PROVIDER_SETTINGS, AgentSettings, PriceSource, Profile, ProfileFile
from bot.core.text import Unreadable, shown, squash

LEAGUE = "policy/league.toml"
STOCKS_FILE = "policy/league.csv"
FEWEST_STOCKS = 3
_SCORE_WORDS = ("score", "scores", "probability", "forecast", "prediction", "signal")
_OVERALL = re.compile("composite|combined|final|overall|total")
_RANK_NAMES = ("rank", "ranking", "place")
_MAY_BE_RANK = re.compile("rank|position|order")  # Column names that do not say whether a high or a low value is best.
# Matches a header whose first cell is empty, which is how pandas saves a table's index.
_UNNAMED_INDEX = re.compile(r'^(?:"")?(?=[,;\t|]"?\w)')
_INDEX_NAMES = ("index", "unnamed0", "unnamed")


def has_league(root: Path) -> bool:
    return (root / LEAGUE).exists()


def load_league(root: Path) -> League:
    """Reads league.toml and league.csv. Raises BadInput with every mistake in both."""
    problems: list[Problem] = []
    entrants, stocks = attempt(problems, load_entrants, root), attempt(problems, load_stocks, root)
    if entrants is None or stocks is None:
        raise BadInput(problems)
    return League(entrants, stocks)


def load_entrants(root: Path) -> dict[str, Entrant]:
    return fit(read_toml(root / LEAGUE, LEAGUE), LeagueFile).entrants


def league_prices(root: Path) -> PriceSource:
    return fit(read_toml(root / LEAGUE, LEAGUE), LeagueFile).prices


def load_stocks(root: Path) -> dict[str, Instrument]:
    stocks = read_stocks(root / STOCKS_FILE, STOCKS_FILE)
    if not FEWEST_STOCKS <= len(stocks) <= MAX_STOCKS:
        remedy = f"List from {FEWEST_STOCKS} to {MAX_STOCKS:,}. A hundred give a verdict in about a year."
        raise BadInput(Problem(STOCKS_FILE, 0, f"the file lists {len(stocks):,} stocks", remedy))
    return stocks


def entrant_profile(root: Path, name: str, entrant: Entrant) -> Profile:
    """An entrant's settings laid over agents.toml, as the Profile that research engines take. It has no risk limits."""
    shared = read_agents(root)
    common = shared.model_dump(exclude_unset=True, exclude={"version", "max_output_tokens"})
    own = entrant.model_dump(exclude_unset=True, exclude={"strategy", "model", "prompt", "debate"})
    desks_provider = "groq" if shared.provider == "auto" and not shared.base_url else shared.provider
    calls_no_model = shared.provider == "outside" or (entrant.model and shared.provider == "heuristic")
    if entrant.base_url or calls_no_model or own.get("provider", desks_provider) != desks_provider:
        common = {key: value for key, value in common.items() if key not in ("provider", *PROVIDER_SETTINGS)}
    if entrant.model:
        own |= {"quick_model": entrant.model, "deep_model": entrant.model}
    agents = AgentSettings.model_validate(overlay(common, own))
    origins = dict.fromkeys(common, AGENTS) | dict.fromkeys(own, LEAGUE)
    return Profile(f"league.{name}", ProfileFile.model_construct(version=1), agents, origins)


def entrant_problem(name: str, error: BadInput) -> Problem:
    """Rewords an error about agents.toml so that it points to the entrant's table in league.toml."""
    return Problem(LEAGUE, 0, f"{name}: {str(error).replace('deep_model', 'model').replace(AGENTS, 'its table')}")


def debate_profiles(root: Path) -> list[Profile]:
    """The profiles of the league's debating entrants, whose research a worker may be sent."""
    entrants = load_entrants(root) if has_league(root) else {}
    return [entrant_profile(root, name, entrant) for name, entrant in entrants.items() if entrant.debate]


def _scores_table(path: Path) -> CsvTable:
    """Opens a table of scores. The score's column is found by its name, or as the only one beside the symbols."""
    first, *rest = read_lines(path, str(path), MAX_BYTES, MAX_LINES) or [""]
    first = _UNNAMED_INDEX.sub("unnamed", first)
    symbol_names, header = (*SYMBOL_NAMES, *_INDEX_NAMES), max((split_line(first, mark) for mark in ",;\t|"), key=len)
    others = {name: cell for cell in header if (name := squash(cell)) not in (*symbol_names, "")}
    longer = [name for name in others if not _MAY_BE_RANK.search(name) and any(word in name for word in _SCORE_WORDS)]
    longer = list(filter(_OVERALL.search, longer)) or longer
    if len(longer) > 1 and not others.keys() & _SCORE_WORDS:
        cause = f"any of {', '.join(shown(others[name]) for name in longer)} could be the score"
        raise BadInput(Problem(str(path), 1, cause, "Name the one to enter `score`."))
    only = list(others) if len(others) == 1 and not any(map(_MAY_BE_RANK.search, others)) else []
    names = {"symbol": symbol_names, "score": (*_SCORE_WORDS, *longer, "value", *_RANK_NAMES, *only)}
    return CsvTable(str(path), [first, *rest], Layout(names, tuple(names)))


def read_scores(path: Path, symbols: Collection[str]) -> tuple[dict[str, float], list[str]]:
    """The scores of `symbols`, and the file's other symbols. A symbol with an empty score is left out.

    Ranks count only in a file with no scores, and 1 is the best.
    """
    table = _scores_table(path)
    sign = -1 if squash(table.header[table.columns["score"]]) in _RANK_NAMES else 1
    numbers = Numbers(cell.removesuffix("%") for cell in table.cells("score"))

    def score(cell: str) -> float:
        value = float(numbers.read(cell.removesuffix("%"))) / (100 if cell.endswith("%") else 1)
        if not isfinite(value):
            raise Unreadable(cell, "is too large", "Write it as in 0.55.")
        if sign < 0 and 0 < value < 1:  # A rank under 1 is probably a percentile, where the highest would be best.
            raise Unreadable(cell, "is no place in a ranking", "If higher is better, name the column `score`.")
        return sign * value

    found: dict[str, tuple[float, int]] = {}
    # Skips a spreadsheet's row of totals.
    for row in (row for row in table.rows if row.cells["symbol"].lower() != "total"):
        symbol = table.value(row, "symbol", read_symbol)
        if row.cells["score"].lower() in NO_VALUE:
            continue
        if (value := table.value(row, "score", score)) is not None and symbol:
            first, line = found.setdefault(symbol, (value, row.line))
            if first != value:
                table.report(row.line, f"{symbol} has another score on line {line}", "Keep one of the two rows.")
    table.finish()
    return {s: found[s][0] for s in sorted(found) if s in symbols}, sorted(found.keys() - symbols)
