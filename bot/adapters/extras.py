"""The optional extras, and the command that installs one into the running Python environment."""

import json
import shlex
import sys
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Literal

from bot.core.errors import BullpenError
from bot.core.policy import AgentSettings

Extra = Literal["mcp", "workers", "yahoo"]

DISTRIBUTION = "bullpen-bot"
_MODULES: dict[Extra, tuple[str, ...]] = {"mcp": ("mcp",), "workers": ("celery", "redis"), "yahoo": ("yfinance",)}
_CHECKOUT = Path(__file__).parents[2]


def missing_extra(extra: Extra) -> str:
    """Instructions for installing the extra, or an empty string if it is installed."""
    if all(find_spec(module) for module in _MODULES[extra]):
        return ""
    return f"The `{extra}` extra is not installed. Install it with: {install_command(_wanted(extra))}"


def install_command(arguments: list[str]) -> str:
    installer = [sys.executable, "-m", "pip", "install"]
    if not find_spec("pip"):  # Environments made by uv have no pip.
        installer = ["uv", "pip", "install", "--python", sys.executable]
    return shlex.join(installer + arguments)


def missing_extras(settings: Sequence[AgentSettings]) -> list[str]:
    """How to install each missing extra that is in use. A settings table such as `[mcp]` puts its extra in use."""
    wanted = (extra for extra in _MODULES if any(getattr(each, extra, None) for each in settings))
    return list(filter(None, map(missing_extra, wanted)))


def require_extra(extra: Extra) -> None:
    if remedy := missing_extra(extra):
        raise BullpenError(remedy)


def _wanted(extra: Extra) -> list[str]:
    """pip's arguments for the extra. They name a path or URL, since anyone could take the project's name on PyPI."""
    if (_CHECKOUT / "pyproject.toml").is_file():
        return ["-c", str(_CHECKOUT / "tests" / "requirements.txt"), "-e", f"{_CHECKOUT}[{extra}]"]
    from importlib.metadata import distributions

    for installed in distributions(name=DISTRIBUTION):
        if origin := json.loads(installed.read_text("direct_url.json") or "{}"):
            vcs = origin.get("vcs_info")
            url = f"{vcs['vcs']}+{origin['url']}@{vcs['commit_id']}" if vcs else origin["url"]
            return [f"{DISTRIBUTION}[{extra}] @ {url}"]
    return [f"/path/to/your/clone/of/bullpen[{extra}]"]
