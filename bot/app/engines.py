"""Chooses the research engine. A profile never goes from a model to the heuristic, or to another model, by itself."""

from __future__ import annotations

import logging
from collections.abc import Mapping, Sequence
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING

from bot.adapters.clocks import SystemClock
from bot.adapters.files.policy import with_settings
from bot.adapters.llm.endpoint import Endpoint, find_endpoint
from bot.adapters.llm.providers import PROVIDERS
from bot.adapters.secrets import secret
from bot.core.errors import BadInput
from bot.core.policy import AgentSettings, Profile

if TYPE_CHECKING:
    from bot.adapters.llm.caller import Caller
    from bot.research.engine import Engine
    from bot.research.model import ModelEngine
    from bot.routines.desk import Desk

log = logging.getLogger(__name__)

AUTO_PROVIDER = "groq"
FREE_TIER_ROUNDS = 1
_MODEL_SETTINGS = ("agents.base_url", "agents.quick_model", "agents.deep_model")


def make_engine(root: Path, desk: Desk) -> Engine:
    profile, endpoint = desk.profile, desk_endpoint(desk)
    if profile.agents.provider == "outside":
        raise BadInput(f"An outside agent researches for {profile.name}. Use `bullpen briefing`, or name a provider.")
    if endpoint is None:
        from bot.research.heuristic import Heuristic

        return Heuristic(profile.agents.position_pct)
    notes = [lost_key(desk), contamination(endpoint, desk.today()) if desk.on_recorded_prices else ""]
    return model_engine(open_models(root, profile, endpoint, private=desk.shared_store is None), profile, notes)


def adjusted(profile: Profile, settings: Mapping[str, object]) -> Profile:
    """The profile with `settings` applied. If they name a model and the provider is `auto`, Groq is chosen."""
    if not settings:
        return profile
    changed = with_settings(profile, settings)
    if changed.agents.provider in ("heuristic", "outside", "none") and any(map(settings.get, _MODEL_SETTINGS)):
        raise BadInput(f"The provider is {changed.agents.provider}, which calls no model. Name a model's provider.")
    if changed.agents.provider == "auto" and not changed.agents.base_url and any(map(settings.get, _MODEL_SETTINGS)):
        return with_settings(profile, {**settings, "agents.provider": AUTO_PROVIDER})
    return changed


def names_a_model(settings: Mapping[str, object]) -> bool:
    return settings.get("agents.provider", "heuristic") not in ("heuristic", "none") or any(
        map(settings.get, _MODEL_SETTINGS)
    )


def endpoint_of(settings: AgentSettings, *, wants_model: bool = False) -> Endpoint | None:
    """The model server to call, or None for no model. With provider `auto`, a `base_url` means a custom server."""
    if settings.provider != "auto":
        return find_endpoint(settings.provider, settings) if settings.provider in PROVIDERS else None
    if settings.base_url:
        return find_endpoint("custom", settings)
    has_key = secret(PROVIDERS[AUTO_PROVIDER].key_name)
    return find_endpoint(AUTO_PROVIDER, settings) if has_key or wants_model else None


def desk_endpoint(desk: Desk) -> Endpoint | None:
    return endpoint_of(desk.profile.agents, wants_model=bool(lost_key(desk)))


def lost_key(desk: Desk) -> str:
    """An error text if a missing key would switch the profile from a model to the heuristic. Otherwise empty."""
    last, settings = desk.ledger.book.setup.get("model", ""), desk.profile.agents
    if settings.provider == "auto" and last.partition(":")[0] in PROVIDERS and not endpoint_of(settings):
        return (
            f"The last research was by {last}, so the heuristic does not take over by itself. "
            'Restore the key, or set provider = "heuristic" in policy/agents.toml.'
        )
    return ""


def settings_in_force(profile: Profile, endpoint: Endpoint) -> AgentSettings:
    """The profile's research settings, with the provider's defaults filled in."""
    settings, free = profile.agents, endpoint.quota is not None
    one_round = free and profile.agent_origins.get("rounds", "default") == "default"
    return settings.model_copy(
        update={
            "provider": endpoint.provider_name,
            "base_url": endpoint.base_url,
            "quick_model": endpoint.tiers["quick"],
            "deep_model": endpoint.tiers["deep"],
            "free_tier": free,
            "rounds": FREE_TIER_ROUNDS if one_round else settings.rounds,
        }
    )


def open_models(root: Path, profile: Profile, endpoint: Endpoint, *, private: bool) -> Caller:
    from bot.adapters.llm.caller import Caller
    from bot.adapters.llm.records import Records

    records = Records(root, profile.name, private=private)
    return Caller(endpoint, profile.agents, records, SystemClock(), tell=log.warning)


def model_engine(models: Caller, profile: Profile, notes: Sequence[str]) -> ModelEngine:
    from bot.research.model import ModelEngine

    endpoint = models.endpoint
    settings = settings_in_force(profile, endpoint)
    return ModelEngine(
        models, settings, list(filter(None, [*notes, _free_tier(endpoint, settings), unpriced(endpoint)]))
    )


def contamination(endpoint: Endpoint, first_day: date) -> str:
    """Warns that a model may have been trained on `first_day` or later. Empty if every model's cut-off is earlier."""
    for name, model in endpoint.models.items():
        if model.cutoff is None:
            return f"Contaminated: the training cut-off of {name} is unknown, so it may know how these days ended."
        if first_day <= model.cutoff:
            return f"Contaminated: {name} was trained up to {model.cutoff}, so it may know how days until then ended."
    return ""


def unpriced(endpoint: Endpoint) -> str:
    names = [name for name, model in endpoint.models.items() if model.input_usd is None or model.output_usd is None]
    return f"No price is known for {' or '.join(names)}, so only the budgets in tokens limit it." if names else ""


def _free_tier(endpoint: Endpoint, settings: AgentSettings) -> str:
    if not endpoint.quota:
        return ""
    rounds = "one round" if settings.rounds == 1 else f"up to {settings.rounds} rounds"
    spread = ", with the roles spread over two models' quotas" if len(endpoint.models) > 1 else ""
    return f"On the free tier: {rounds} of debate{spread}."
