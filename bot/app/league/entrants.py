"""Turns the tables of `policy/league.toml` into strategies and models that can be asked."""

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal
from pathlib import Path
from threading import Lock

from msgspec.structs import replace

from bot.adapters.files.league import LEAGUE, entrant_problem, entrant_profile
from bot.adapters.files.policy import AGENTS
from bot.adapters.llm.wire import NO_SUCH_MODEL, estimate_tokens
from bot.adapters.secrets import BadSecrets, excerpt
from bot.app import engines
from bot.app.strategies import desk_strategy
from bot.app.workers import by_workers
from bot.core.briefing import Dossier
from bot.core.errors import BadInput, StrategyFailed
from bot.core.league import Entrant
from bot.league import models
from bot.league.evidence import ANALYSTS
from bot.league.record import Forecast
from bot.league.rounds import RoundDraft
from bot.research.heuristic import Heuristic
from bot.research.model_prompts import ROWS, Instructions, calls_a_run
from bot.research.strategies.strategy import Strategy

ROLE_PROMPT_TOKENS, REASONING_TOKENS = 1500, 300
_HEURISTIC = models.fingerprint("heuristic")
_STUDY_ROLES = {*(f"{kind}_analyst" for kind in ANALYSTS), "bull", "bear", "research_manager"}


def strategies_of(
    root: Path, entrants: Mapping[str, Entrant], *, own_process: bool
) -> dict[str, Strategy | StrategyFailed]:
    found: dict[str, Strategy | StrategyFailed] = {}
    for name, entrant in entrants.items():
        try:
            if entrant.strategy:
                found[name] = desk_strategy(root, entrant.strategy, own_process=own_process)
        except StrategyFailed as error:
            found[name] = error
    return found


class ModelEntrant:
    """A league entrant that is one model or a full debate. Raises BadInput if its settings name no server."""

    def __init__(self, root: Path, name: str, entrant: Entrant, *, last: Forecast | None = None) -> None:
        """If a model made the `last` forecast, a debate that has lost its key fails rather than use the heuristic."""
        was_model = bool(last and last.kind == "debate" and not _HEURISTIC.startswith(last.fingerprint))
        self.name, self.entrant = name, entrant
        self.stopped = ""  # Why the last round's calls were cut short, such as a spent budget.
        self.missing_model = ""  # The provider's "no such model" error. Once set, the model is not asked again.
        profile = self.profile = entrant_profile(root, name, entrant)
        try:
            self.endpoint = engines.endpoint_of(profile.agents, wants_model=bool(entrant.model) or was_model)
        except BadInput as error:
            raise BadInput(entrant_problem(name, error)) from None
        settings = engines.settings_in_force(profile, self.endpoint) if self.endpoint else profile.agents
        self.settings = settings.model_copy(update={"analysts": list(ANALYSTS)})

    @property
    def missing_key(self) -> str:
        try:
            return "" if not self.endpoint or self.endpoint.key() else "no key"
        except BadSecrets as error:
            return str(error)

    @property
    def fingerprint(self) -> str:
        if not (endpoint := self.endpoint):
            return _HEURISTIC
        served = (endpoint.base_url, [(name, model.effort) for name, model in endpoint.models.items()])
        if self.entrant.debate:
            settings = self.settings
            instructions = Instructions(settings.prompts, settings.language)
            return models.fingerprint(served, instructions.sha256, settings.rounds, settings.depth)
        return models.fingerprint(served, models.SYSTEM, models.TASK, self.entrant.prompt or models.DEFAULT_PROMPT)

    def ask(self, root: Path, draft: RoundDraft, *, private: bool) -> tuple[Forecast, bool]:
        """Returns the forecast, and whether a retry could complete it. A retry gets earlier answers from the cache."""
        dossiers, endpoint, profile = _dossiers(draft), self.endpoint, self.profile
        caller = engines.open_models(root, profile, endpoint, private=private) if endpoint else None
        if (obstacle := self.missing_key or self.missing_model) or not dossiers:
            answers = models.Answers({}, obstacle or "No stock has enough past prices to show to a model.")
        elif caller and not self.entrant.debate:
            caller.start(draft.day, f"{profile.name} {draft.day}")
            side_by_side = 1 if caller.endpoint.quota else models.SIDE_BY_SIDE
            answers = models.ask_model(caller, dossiers, self.entrant.prompt, side_by_side)
        else:
            engine = engines.model_engine(caller, profile, ()) if caller else Heuristic(profile.agents.position_pct)
            briefing = models.briefing_of(profile.name, str(draft.day), dossiers)
            in_force = replace(profile, agents=self.settings)
            workers = (
                (lambda each: by_workers(engine, in_force, each, each.dossiers)) if profile.agents.workers else None
            )
            answers = models.ask_debate(engine, self.settings, briefing, workers)
        self.stopped, usage = caller.stopped if caller else "", caller.usage() if caller else None
        if NO_SUCH_MODEL in self.stopped:
            file = LEAGUE if self.entrant.model else AGENTS
            self.missing_model = answers.error = self.stopped.replace(AGENTS, file)
        shown = zip(draft.dossiers, dossiers, strict=True)
        forecast = draft.forecast(
            self.name,
            self.entrant.kind,
            self.fingerprint,
            {symbol: answers.scores[each.symbol] for symbol, each in shown if each.symbol in answers.scores},
            probabilities=not self.entrant.debate,
            tokens=usage.tokens if usage else 0,
            cost_usd=float(usage.cost_usd) if usage else 0.0,
            error=excerpt(answers.error),
            model=endpoint.name if endpoint else "the heuristic engine",
            prompt="" if self.entrant.debate else self.entrant.prompt or models.DEFAULT_PROMPT,
        )
        return forecast, bool(answers.error) and (answers.may_improve or bool(self.stopped))

    def estimate(self, draft: RoundDraft) -> tuple[int, int, Decimal]:
        """An upper estimate of the calls, tokens and dollars that this entrant spends on a round like `draft`."""
        if not (endpoint := self.endpoint):
            return 0, 0, Decimal(0)
        if self.entrant.debate:
            counts = calls_a_run(self.settings, len(draft.dossiers))
            rows = [ROWS[role] for role, count in counts.items() if role in _STUDY_ROLES for _ in range(count)]
            calls = [(row.tier, ROLE_PROMPT_TOKENS, row.answer_tokens) for row in rows]
        else:
            asked = models.questions(_dossiers(draft), self.entrant.prompt)
            calls = [
                (q.tier, estimate_tokens(q.system, next(iter(q.prompts())), str(q.schema)), q.answer_tokens)
                for q in asked
            ]
        usd = (endpoint.models[endpoint.tiers[tier]].cost(read, out + REASONING_TOKENS) for tier, read, out in calls)
        return len(calls), sum(read + out + REASONING_TOKENS for _, read, out in calls), sum(usd, Decimal(0))


def _dossiers(draft: RoundDraft) -> list[Dossier]:
    return [Dossier.model_validate(each) for each in draft.dossiers.values()]


def ask_all(
    root: Path,
    draft: RoundDraft,
    entrants: Sequence[ModelEntrant],
    *,
    private: bool,
    on_answer: Callable[[], None] = lambda: None,
) -> None:
    """Asks each model entrant, and adds its forecast to the draft.

    Each free model has a quota of its own, so free models run in parallel. The rest share a budget, and take turns.
    """
    lanes: dict[str, list[ModelEntrant]] = {}
    for each in entrants:
        is_free = each.endpoint and each.endpoint.quota and not each.entrant.debate
        lanes.setdefault(each.entrant.model if is_free else "", []).append(each)
    lock = Lock()

    def ask(lane: list[ModelEntrant]) -> None:
        for each in lane:
            forecast, unfinished = each.ask(root, draft, private=private)
            with lock:
                draft.forecasts[each.name] = forecast
                draft.unfinished = [name for name in draft.unfinished if name != each.name] + [each.name] * unfinished
                on_answer()

    in_turn = sorted(lanes.pop("", []), key=lambda each: each.entrant.debate)
    with ThreadPoolExecutor(max(len(lanes), 1)) as pool:
        list(pool.map(ask, lanes.values()))
    ask(in_turn)
