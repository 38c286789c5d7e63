"""A model in a backtest: what it could cost, and stopping when the money or the quota does."""

import gc
import sys
from collections.abc import Callable
from decimal import Decimal
from math import ceil
from pathlib import Path
from typing import Any

import click

from bot.app import engines
from bot.cli.output import Block, Line, show
from bot.core.errors import BadInput, BullpenError
from bot.core.events import Researched
from bot.core.policy import Profile
from bot.core.text import counted
from bot.research.engine import Engine
from bot.research.model_prompts import ROWS, calls_a_run
from bot.routines.desk import Desk
from bot.simulation.backtest import Backtest

# A generous prompt, and the reasoning of a model at low effort.
PROMPT_TOKENS, REASONING_TOKENS = 1500, 300


class ModelBacktest:
    """Takes the heuristic's place in a backtest that has not yet run."""

    def __init__(self, root: Path, profile: Profile, make: Callable[..., Backtest]) -> None:
        endpoint = engines.endpoint_of(profile.agents, wants_model=True)
        if endpoint is None:
            raise BadInput(
                f"The provider of {profile.name} is {profile.agents.provider}. Give --provider with a model's."
            )
        self._endpoint = endpoint
        self.test = make(engine=self._engine)
        self._contamination = engines.contamination(endpoint, self.test.sessions[0].day)
        self._models = engines.open_models(root, profile, endpoint, private=True)

    def _engine(self, desk: Desk) -> Engine:
        return engines.model_engine(self._models, desk.profile, [self._contamination])

    def estimate(self) -> tuple[dict[str, Any], list[Block]]:
        """For a full shortlist on every day, with nothing in the cache."""
        desk, endpoint, days = self.test.desk, self._endpoint, len(self.test.sessions)
        settings = engines.settings_in_force(desk.profile, endpoint)
        calls, usd, tokens = 0, Decimal(0), dict.fromkeys(endpoint.models, 0)
        for role, count in calls_a_run(settings, min(settings.shortlist, len(desk.universe.instruments))).items():
            model, answer = endpoint.tiers[ROWS[role].tier], ROWS[role].answer_tokens + REASONING_TOKENS
            calls += days * count
            tokens[model] += days * count * (PROMPT_TOKENS + answer)
            usd += days * count * endpoint.models[model].cost(PROMPT_TOKENS, answer)
        total, budget = sum(tokens.values()), settings.budget
        lines = [
            f"Estimate for {endpoint.name}: up to {calls:,} calls, {total:,} tokens and ${usd:,.2f} at list prices. "
            "Answers in the cache are free, and most days have less to research.",
            f"It stops at the day's budget of {budget.day_tokens:,} tokens or ${budget.day_usd}, and can be resumed.",
            engines.unpriced(endpoint),
        ]
        if endpoint.quota and (needed := ceil(max(tokens.values()) / endpoint.quota.tokens_a_day)) > 1:
            lines.append(f"That is up to {needed} days of the free tier's quota, which a live desk needs too.")
        data = {"calls": calls, "tokens": total, "cost_usd": round(usd, 2)}
        return data, [Line(line, "yellow") for line in (*lines, self._contamination) if line]

    def announce(self) -> None:
        self._endpoint.key()
        show(self.estimate()[1], stderr=True)
        if sys.stdin and sys.stdin.isatty() and sys.stderr.isatty():
            click.confirm("Go on?", abort=True, err=True)

    def run(self, advance: Callable[[], None]) -> None:
        def on_day() -> None:
            self._end_day()
            advance()

        self.test.run(on_day)

    def _end_day(self) -> None:
        """Going on without research would give a result that looks like the model's, and is not."""
        gc.collect()  # A backtest turns the collector off, and the SDKs make cycles.
        if reason := self._models.stopped:
            resume = "The answers so far are kept: the same command goes on from them."
            raise BullpenError(f"Stopped on {self.test.desk.today()}: {reason.rstrip('.')}. {resume}")

    def outcome(self) -> tuple[dict[str, Any], list[Block]]:
        sent = self._models.sent
        tokens, usd = sum(call.tokens for call in sent), sum((call.cost_usd for call in sent), Decimal(0))
        events = (entry.event for entry in self.test.desk.ledger.recorded)
        failed = sum(isinstance(event, Researched) and bool(event.failures) for event in events)
        blocks: list[Block] = [
            Line(f"{counted(len(sent), 'call')}, {tokens:,} tokens, ${usd:.2f}.", label="Spent now:")
        ]
        warnings = [
            f"A role gave no valid answer in {counted(failed, 'packet')}." if failed else "",
            self._contamination,
        ]
        data = {
            "contaminated": bool(self._contamination),
            "packets_with_failures": failed,
            "spent": {"calls": len(sent), "tokens": tokens, "cost_usd": round(usd, 6)},
        }
        return data, blocks + [Line(warning, "bold yellow") for warning in warnings if warning]
