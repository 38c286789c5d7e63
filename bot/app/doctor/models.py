"""Checks that the provider accepts the key and has the models. It only lists them, which costs nothing."""

from collections.abc import Iterator

from bot.adapters.files.policy import AGENTS
from bot.adapters.llm.client import Client
from bot.adapters.llm.endpoint import Endpoint
from bot.adapters.llm.wire import Failure
from bot.app.doctor.findings import TRY_AGAIN, Diagnosis, State
from bot.app.engines import desk_endpoint, lost_key
from bot.core.text import suggest
from bot.routines.desk import Desk


def checks(desk: Desk) -> Iterator[Diagnosis]:
    if desk.is_portfolio:
        yield Diagnosis("models", "off", "A portfolio asks no model, and needs no key for one.")
        return
    if cause := lost_key(desk):
        yield Diagnosis("models", "fail", f"GROQ_API_KEY is missing or empty. {cause}")
        return
    provider, endpoint = desk.profile.agents.provider, desk_endpoint(desk)
    if endpoint is None:
        who = "an outside agent" if provider == "outside" else "the heuristic"
        yield Diagnosis(
            "models", "off", f"Research is by {who}." + " For a model, set GROQ_API_KEY." * (provider == "auto")
        )
        return
    yield from listed_models(endpoint, AGENTS)


def listed_models(endpoint: Endpoint, file: str) -> Iterator[Diagnosis]:
    try:
        listed = Client(endpoint).listed_models()
    except Failure as failure:
        # A self-hosted server may have no endpoint that lists models, so a 404 or 405 from one is only a warning.
        state: State = "fail" if endpoint.is_official or failure.status not in (404, 405) else "warn"
        remedy = "Check the key and the URL." if failure.kind == "fatal" else TRY_AGAIN
        yield Diagnosis("models", state, f"They could not be listed. {failure}", remedy)
        return
    for name in endpoint.models:
        if name not in listed:
            remedy = f"Name another in {file}. {suggest(name, listed)}"
            yield Diagnosis("models", "fail", f"{endpoint.provider_name} has no model {name}.", remedy)
        elif listed[name]:
            yield Diagnosis("models", "warn", f"{name} shuts down on {listed[name]}.", "Name another before then.")
        else:
            yield Diagnosis("models", "ok", f"{endpoint.provider_name} has {name}.")
