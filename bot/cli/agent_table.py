"""What `check` says of each profile's research: the engine, and each setting with the file that it came from."""

from collections.abc import Iterator

from bot.adapters.files.policy import AGENTS
from bot.adapters.llm.endpoint import Endpoint
from bot.app.engines import endpoint_of, settings_in_force
from bot.cli.output import Table
from bot.core.errors import BadInput, Problem
from bot.core.policy import Profile, dotted
from bot.core.text import shorten


def agent_table(profiles: list[Profile]) -> Table:
    """Raises BadInput when a provider lacks a URL or a model."""
    columns = [dict(_cells(profile)) for profile in profiles]
    names = dict.fromkeys(name for column in columns for name in column)
    rows = [(name, *(column.get(name, "") for column in columns)) for name in names]
    return Table(("Research setting", *(profile.name for profile in profiles)), rows)


def _cells(profile: Profile) -> Iterator[tuple[str, str]]:
    endpoint = _endpoint(profile)
    written = dict(dotted(profile.agents.model_dump()))
    in_force = dict(dotted(settings_in_force(profile, endpoint).model_dump())) if endpoint else written
    if written["provider"] == "auto":
        in_force = in_force | {"provider": f"auto: {endpoint.provider_name if endpoint else 'heuristic'}"}
    for name, value in in_force.items():
        origin = profile.agent_origins.get(name, "default").rpartition("/")[2]
        if endpoint and origin == "default" and value != written[name]:
            origin = "free tier" if name == "rounds" else f"{endpoint.provider_name}'s default"
        if value not in (None, ""):
            yield name, f"{shorten(_as_typed(value), 44)} ({origin})"


def _as_typed(value: object) -> str:
    if isinstance(value, list):
        return ", ".join(value)
    return str(value).lower() if isinstance(value, bool) else str(value)


def _endpoint(profile: Profile) -> Endpoint | None:
    try:
        return endpoint_of(profile.agents)
    except BadInput as error:
        origin = profile.agent_origins["provider"]
        raise BadInput(Problem(AGENTS if origin == "default" else origin, 0, str(error))) from None
