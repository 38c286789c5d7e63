"""`ask`: researches symbols on request, with the desk's own evidence and debate. Nothing is planned or traded."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import date
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, overload

from bot.adapters.files.policy import TEMPLATE, research_profile
from bot.adapters.llm.endpoint import Endpoint
from bot.adapters.llm.providers import PROVIDERS
from bot.adapters.secrets import redact, secret
from bot.adapters.stores.folder import replace_file
from bot.app import engines
from bot.app.prices import is_yahoo
from bot.app.profiles import parse_day, policy_home, require_desk
from bot.app.symbol_evidence import DatedDossier, dated_dossier, open_fetchers
from bot.core.calendar import Calendar
from bot.core.errors import BadInput, BullpenError, Unavailable
from bot.core.evidence import Turn
from bot.core.grounding import ungrounded, wrong_figures
from bot.core.market import STOCKS, canonical_symbol
from bot.core.policy import AgentSettings, Profile
from bot.core.text import in_currency
from bot.reports.opinion import Opinion, Opinions
from bot.research.debate import study
from bot.research.engine import Engine
from bot.research.heuristic import Heuristic
from bot.research.sizing import levels_of

Listener = Callable[[str, Turn], None]
MOST_SYMBOLS = 50


@overload
def ask(symbol: str, on: date | str | None = None, **options: Any) -> Opinion: ...
@overload
def ask(symbol: list[str], on: date | str | None = None, **options: Any) -> Opinions: ...
def ask(  # type: ignore[misc]
    symbol: str | list[str],
    on: date | str | None = None,
    *,
    data: str | Path | None = None,
    desk: str | Path | None = None,
    settings: Mapping[str, object] | None = None,
    out: str | Path | None = None,
    listener: Listener = lambda symbol, turn: None,
) -> Opinion | Opinions:
    """The debate and the ruling on a stock or fund, or on a list of them: now, or before the open `on` a day.

    The evidence comes from `data`, a folder or "yahoo", or else from Alpaca. The model is the one in the `agents.toml`
    of `desk`, which by default is this folder if it is a desk, and `settings` such as `{"agents.provider": "openai"}`
    override it. `listener` hears each of a model's turns as it is made. `out` is a file for the Markdown report.
    """
    file = Path(out).expanduser() if out else None
    if file and file.is_dir():
        raise BadInput(f"{file} is a folder. Name a file for the report, such as {file / 'report.md'}.")
    if endpoint := engines.endpoint_of(_profile(desk, settings).agents):
        endpoint.key()  # Reading the key now makes a missing one fail before any evidence is fetched.
    symbols = [symbol] if isinstance(symbol, str) else symbol
    evidence, left_out = gather(symbols, on, data=data, desk=desk, settings=settings)
    opinions = rule_on(evidence, desk=desk, settings=settings, listener=listener)
    opinions.left_out.update(left_out)
    report = opinions.only() if isinstance(symbol, str) else opinions
    if file:
        replace_file(file, redact(report.markdown()).encode())
    return report


def provider_with_the_only_key(desk: Path | None, settings: Mapping[str, object]) -> str:
    """The one provider whose key is set, if the settings name none; else "". Schedules must not use it: it may cost."""
    agents, keyed = _profile(desk, settings).agents, _providers_with_keys()
    names_a_model = agents.base_url or agents.quick_model or agents.deep_model
    return keyed[0] if agents.provider == "auto" and not names_a_model and len(keyed) == 1 else ""


def gather(
    symbols: Sequence[str],
    on: date | str | None = None,
    *,
    data: str | Path | None = None,
    desk: str | Path | None = None,
    settings: Mapping[str, object] | None = None,
) -> tuple[list[DatedDossier], dict[str, str]]:
    """The first half of `ask`, which needs the data keys. Returns the evidence, and why any symbol has none."""
    symbols, day = list(dict.fromkeys(map(_ticker, symbols))), parse_day(on)
    if not 0 < len(symbols) <= MOST_SYMBOLS:
        raise BadInput(f"Name from 1 to {MOST_SYMBOLS} symbols.")
    analysts = _profile(desk, settings).agents.analysts
    is_past = bool(day or (data and not is_yahoo(data)))
    fetcher_of, found, errors = open_fetchers(policy_home(desk), symbols, day, data), [], dict[str, BullpenError]()
    for symbol in symbols:
        try:
            found.append(dated_dossier(fetcher_of(symbol), symbol, analysts, is_past=is_past))
        except (BadInput, Unavailable) as error:
            errors[symbol] = error
    if not found:
        raise type(errors[symbols[0]])("\n".join(map(str, errors.values())))
    return found, {symbol: str(error) for symbol, error in errors.items()}


def rule_on(
    evidence: Sequence[DatedDossier],
    *,
    desk: str | Path | None = None,
    settings: Mapping[str, object] | None = None,
    listener: Listener = lambda symbol, turn: None,
) -> Opinions:
    """The second half of `ask`, which needs only the model's key: it debates the gathered evidence."""
    profile = _profile(desk, settings)
    endpoint = engines.endpoint_of(profile.agents)
    with _records_home(policy_home(desk)) as root:
        opinions = debate(root, profile, endpoint, evidence, listener=listener)
    if not endpoint and profile.agents.provider != "heuristic":
        keyed = " or ".join(f"`--provider {name}`" for name in _providers_with_keys())
        remedy = f"To spend your key, add {keyed}." if keyed else "Set GROQ_API_KEY, or another provider's key."
        opinions.notes.append(f"No model was asked, so fixed rules argued from the figures. {remedy}")
    return opinions


def debate(
    root: Path,
    profile: Profile,
    endpoint: Endpoint | None,
    evidence: Sequence[DatedDossier],
    *,
    private: bool = True,
    listener: Listener = lambda symbol, turn: None,
) -> Opinions:
    """Debates all symbols in parallel on one budget. Unless `private`, the model calls are logged for committing."""
    engine: Engine = Heuristic(profile.agents.position_pct)
    if endpoint:
        day = min(each.day for each in evidence)
        notes = [engines.contamination(endpoint, day)] if evidence[0].is_past else []
        engine = engines.model_engine(engines.open_models(root, profile, endpoint, private=private), profile, notes)
        engine.listener = listener
        engine.models.start(day, f"{profile.name} {os.urandom(4).hex()}")
    opinions = engine.together([partial(_opinion, engine, profile.agents, each) for each in evidence])
    receipt = engine.finish()
    return Opinions(opinions, engine.name, list(receipt.notes), receipt.usage)


def _opinion(engine: Engine, settings: AgentSettings, evidence: DatedDossier) -> Opinion:
    dossier, day, calendar = evidence.dossier, evidence.day, Calendar(STOCKS)
    with in_currency(evidence.currency):
        result = study(engine, dossier, settings, calendar, day)
    return Opinion(
        symbol=dossier.symbol,
        name=dossier.name,
        day=day,
        engine=engine.name,
        study=result,
        missing=dossier.missing,
        unsupported=wrong_figures(result) + ungrounded(result) if result.assessment else [],
        levels=levels_of(result, day, settings, calendar) if result.assessment else None,
        earnings=evidence.earnings,
        currency=evidence.currency,
    )


def _providers_with_keys() -> list[str]:
    return [name for name, provider in PROVIDERS.items() if provider.key_name and secret(provider.key_name)]


def _ticker(symbol: str) -> str:
    try:
        return canonical_symbol(symbol.strip().removeprefix("$"))
    except ValueError as error:
        raise BadInput(f"{error}.") from None


def _profile(desk: str | Path | None, settings: Mapping[str, object] | None) -> Profile:
    require_desk(home := policy_home(desk))
    return engines.adjusted(research_profile(home, "ask"), settings or {})


@contextmanager
def _records_home(home: Path) -> Iterator[Path]:
    """Where to log model calls: in the desk, to count towards its daily budget, or else in a temporary folder."""
    if home != TEMPLATE:
        yield home
        return
    with TemporaryDirectory() as folder:
        yield Path(folder)
