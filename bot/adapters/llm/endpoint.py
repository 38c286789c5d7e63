"""A model endpoint: a provider's defaults with the owner's settings applied, and the key that may be sent to it."""

from collections.abc import Mapping
from string import Template

from msgspec import Struct
from msgspec.structs import replace

from bot.adapters.llm.providers import MODELS, PROVIDERS, Model, Provider, Quota
from bot.adapters.secrets import require, secret
from bot.core.errors import BadInput
from bot.core.models import Tier
from bot.core.policy import AgentSettings

# The only secret that is sent as the key to a custom URL. A provider's own key never is.
OWN_URL_KEY = "MODEL_API_KEY"
_NO_KEY = "none"  # A placeholder for servers that need no key, since the SDKs require one.


class Endpoint(Struct, frozen=True):
    provider_name: str
    provider: Provider
    base_url: str
    tiers: dict[Tier, str]
    models: dict[str, Model]
    quota: Quota | None
    headers: dict[str, str]  # Custom headers, with $NAME placeholders for secrets not yet filled in.

    @property
    def name(self) -> str:
        return f"{self.provider_name}: {' + '.join(self.models)}"

    @property
    def is_official(self) -> bool:
        return self.base_url == self.provider.base_url

    def key(self) -> str:
        """The key to send. A provider's key goes only to that provider's own URL. Raises BadSecrets."""
        if self.is_official and self.provider.key_name:
            return require([self.provider.key_name])[0]
        return require([OWN_URL_KEY])[0] if secret(OWN_URL_KEY) else _NO_KEY

    def filled_headers(self) -> dict[str, str]:
        """The custom headers with their secrets filled in. Raises BadSecrets if one is missing."""
        return {name: _filled(Template(value)) for name, value in self.headers.items()}


def _filled(template: Template) -> str:
    names = template.get_identifiers()
    return template.safe_substitute(dict(zip(names, require(names), strict=True)))


def find_endpoint(name: str, settings: AgentSettings) -> Endpoint:
    """Builds the endpoint without reading a secret. Raises BadInput if it lacks a URL or a model."""
    provider = PROVIDERS[name]
    base_url = settings.base_url or provider.base_url
    if base_url.rstrip("/") == provider.base_url.rstrip("/"):
        base_url = provider.base_url
    if not base_url:
        raise BadInput(f"The provider {name} needs a URL: set `base_url` in policy/agents.toml.")
    if provider.sdk == "groq":  # Groq's SDK appends /openai/v1 itself, and users may have included it.
        base_url = base_url.rstrip("/").removesuffix("/openai/v1")
    quick = settings.quick_model or provider.quick_model or settings.deep_model
    deep = settings.deep_model or provider.deep_model or settings.quick_model
    if not quick or not deep:
        raise BadInput(f"The provider {name} needs a model: set `deep_model` in policy/agents.toml.")
    free = base_url == provider.base_url if settings.free_tier is None else settings.free_tier
    return Endpoint(
        name,
        provider,
        base_url,
        {"quick": quick, "deep": deep},
        {model: _facts(MODELS.get((name, model), Model()), settings, model) for model in (quick, deep)},
        provider.free_quota if free else None,
        settings.headers,
    )


def _facts(known: Model, settings: AgentSettings, name: str) -> Model:
    own: Mapping[str, object] = settings.models[name].model_dump(exclude_none=True) if name in settings.models else {}
    return replace(known, **own)
