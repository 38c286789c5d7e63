"""A provider's own SDK, imported when first needed. It sends each request once; retrying is the caller's job."""

import json
from collections.abc import Callable
from importlib import import_module
from typing import Any

import msgspec

from bot.adapters.deadline import within
from bot.adapters.llm.dialects import CHAT, MESSAGES
from bot.adapters.llm.endpoint import Endpoint
from bot.adapters.llm.wire import Completion, Failure, Request, refusal

LIST_TIMEOUT_S = 15.0
_SDKS = {"groq": ("Groq", CHAT), "openai": ("OpenAI", CHAT), "anthropic": ("Anthropic", MESSAGES)}
_PLAIN_HEADERS = ("host", "accept", "connection", "content-", "user-agent", "x-stainless-", "anthropic-version")


class _Listed(msgspec.Struct):
    id: str
    shutdown_date: str | int | None = None


class _Listing(msgspec.Struct):
    data: list[_Listed]


class Client:
    def __init__(self, endpoint: Endpoint) -> None:
        """Raises BadSecrets if the endpoint's key, or a secret that its headers name, is missing."""
        key, headers, sdk = endpoint.key(), endpoint.filled_headers(), endpoint.provider.sdk
        class_name, self._dialect = _SDKS[sdk]
        self._endpoint, self._sdk = endpoint, import_module(sdk)
        is_maker = endpoint.is_official and endpoint.provider_name == sdk
        hooks = [] if is_maker else [_only_headers({"Authorization": f"Bearer {key}"} | headers)]
        # The URL is always passed, or a variable such as OPENAI_BASE_URL could send the key to another server.
        self._client = getattr(self._sdk, class_name)(
            api_key=key,
            base_url=endpoint.base_url,
            default_headers=headers,
            max_retries=0,
            http_client=self._sdk.DefaultHttpxClient(follow_redirects=False, event_hooks={"request": hooks}),
        )
        self._create = self._dialect.resource(self._client).with_raw_response.create

    def send(self, request: Request, seconds: float) -> Completion:
        """Sends the request once, and waits up to `seconds` for the reply. Raises Failure."""
        arguments = self._dialect.arguments(self._endpoint.provider, request)
        body = self._exchange(request.model, lambda: self._create(**arguments, timeout=seconds), seconds)
        try:
            return self._dialect.reply(body)
        except (ValueError, msgspec.MsgspecError):
            raise Failure("passing", f"{request.model}: the provider's reply is not a completion") from None

    def listed_models(self) -> dict[str, str]:
        """Each model's name, and the day it shuts down if one is announced. Raises Failure."""
        query = {"limit": 1000} if self._dialect is MESSAGES else {}
        listing, name = self._client.models.with_raw_response, self._endpoint.provider_name
        body = self._exchange(name, lambda: listing.list(**query, timeout=LIST_TIMEOUT_S), LIST_TIMEOUT_S)
        try:
            listed = msgspec.json.decode(body, type=_Listing).data
        except msgspec.MsgspecError:
            raise Failure("refused", f"{name}: the reply is not a list of models") from None
        # Google lists a model as `models/NAME`, and Ollama as `NAME:latest`, so the bare name is added too.
        names = ((each, each.id.removeprefix("models/")) for each in listed)
        return {n: str(each.shutdown_date or "") for each, full in names for n in (full, full.removesuffix(":latest"))}

    def _exchange(self, subject: str, call: Callable[[], Any], seconds: float) -> bytes:
        try:
            content: bytes = within(seconds, call).http_response.content
        except (TimeoutError, self._sdk.APITimeoutError):
            raise Failure("late", f"{subject}: no answer before the deadline") from None
        except self._sdk.APIStatusError as error:
            response = error.response
            said, delay = _complaint(response.text)
            retry_after = response.headers.get("retry-after", delay)
            raise refusal(subject, response.status_code, said[:2000], retry_after) from None
        except self._sdk.APIError as error:
            raise Failure("passing", f"{subject}: {self._endpoint.base_url} did not answer ({error})") from None
        return content


def _only_headers(own: dict[str, str]) -> Callable[[Any], None]:
    """A request hook that strips headers, such as OPENAI_ORG_ID's, which an SDK adds and a third party must not see."""

    def keep(request: Any) -> None:
        for name in [name for name in request.headers if not name.lower().startswith(_PLAIN_HEADERS)]:
            del request.headers[name]
        request.headers.update({name.lower(): value for name, value in own.items()})

    return keep


def _complaint(body: str) -> tuple[str, str]:
    """From an error's body: its code and message, and the seconds to wait if it gives any."""
    try:
        document = json.loads(body)
        error = (document[0] if isinstance(document, list) else document)["error"]
        if isinstance(error, str):
            return error, ""
        # Google's message is the same for every rate limit. Only the details say which one was hit, and how long to
        # wait.
        listed = error.get("details")
        details = [each for each in listed if isinstance(each, dict)] if isinstance(listed, list) else []
        quotas = [violation.get("quotaId") for each in details for violation in each.get("violations", ())]
        delay = "".join(each.get("retryDelay", "") for each in details).removesuffix("s")
        return " ".join(str(part) for part in (error.get("code"), *quotas, error.get("message")) if part), delay
    except (ValueError, LookupError, TypeError, AttributeError):
        return "no reason given", ""
