"""Bullpen: a paper-trading desk that lives in a git repository. docs/backtest.md describes this API."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from bot.app.ask import ask as ask
    from bot.app.backtests import backtest as backtest
    from bot.app.comparisons import compare as compare
    from bot.app.records import open_desk as open_desk
    from bot.core.errors import BadInput as BadInput
    from bot.core.errors import BullpenError as BullpenError

__version__ = "0.3.0"
# Each name is imported on first use, so that `import bot` and the command start quickly.
_MODULES = {
    "ask": "app.ask",
    "backtest": "app.backtests",
    "compare": "app.comparisons",
    "open_desk": "app.records",
    "BadInput": "core.errors",
    "BullpenError": "core.errors",
}
__all__ = list(_MODULES)


def __getattr__(name: str) -> object:
    if name not in _MODULES:
        raise AttributeError(f"module 'bot' has no attribute {name!r}")
    return getattr(import_module(f"bot.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
