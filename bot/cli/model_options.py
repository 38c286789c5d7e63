"""The options that choose a model for one command, over the desk's own settings."""

from typing import Any, get_args

import click
from msgspec import Struct
from msgspec.structs import replace
from pydantic import ValidationError

from bot.app.engines import AUTO_PROVIDER
from bot.cli.options import Action
from bot.core.errors import BadInput
from bot.core.policy import PROVIDER_SETTINGS, AgentSettings, Profile, ProviderName

_ORIGIN = "the command line"


class ModelChoice(Struct, frozen=True):
    provider: str | None
    base_url: str | None
    model: str | None
    rounds: int | None

    @property
    def names_a_model(self) -> bool:
        return bool(self.provider not in (None, "heuristic") or self.base_url or self.model)

    def over(self, profile: Profile) -> Profile:
        given = {"provider": self.provider, "base_url": self.base_url, "rounds": self.rounds}
        given |= {"quick_model": self.model, "deep_model": self.model}
        given = {name: value for name, value in given.items() if value is not None}
        if not given:
            return profile
        settings: dict[str, Any] = profile.agents.model_dump()
        if self.provider not in (None, settings["provider"]):
            settings = {name: value for name, value in settings.items() if name not in PROVIDER_SETTINGS}
        if self.model and (settings | given)["provider"] == "auto" and not (settings | given).get("base_url"):
            given["provider"] = AUTO_PROVIDER
        try:
            agents = AgentSettings.model_validate(settings | given)
        except ValidationError as error:
            first = error.errors()[0]
            option = "--base-url" if first["loc"] == ("base_url",) else "--model"
            raise BadInput(f"{option} cannot be used: {first['msg'].removeprefix('Value error, ')}.") from None
        if agents.provider in ("heuristic", "outside") and self.names_a_model:
            raise BadInput(f"The provider is {agents.provider}, which calls no model. Give --provider with a model's.")
        return replace(profile, agents=agents, agent_origins=profile.agent_origins | dict.fromkeys(given, _ORIGIN))


def model_options(action: Action) -> Action:
    """Adds the four arguments of a ModelChoice."""
    providers = click.Choice([name for name in get_args(ProviderName) if name != "outside"], case_sensitive=False)
    for option in (
        click.option("--rounds", type=click.IntRange(1, 5), metavar="N", help="The most rounds in each debate."),
        click.option("--model", metavar="NAME", help="One model for every role."),
        click.option("--base-url", metavar="URL", help="Another server. It gets MODEL_API_KEY, and no provider's key."),
        click.option("--provider", type=providers, metavar="NAME", help=f"One of {', '.join(providers.choices)}."),
    ):
        action = option(action)
    return action
