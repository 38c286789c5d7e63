"""A desk's human-owned files, read into a policy. Every mistake is reported, not only the first."""

import json
import re
from collections.abc import Iterator, Mapping
from decimal import Decimal
from numbers import Real
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator

from bot.adapters.files.contracts import fit, overlay
from bot.adapters.files.listings import read_instruments, read_verified_earnings
from bot.adapters.files.series import DESKS_SERIES, SeriesFiles
from bot.adapters.files.text import read_bytes
from bot.adapters.files.toml import MAX_DEPTH, Document, read_toml
from bot.core import control
from bot.core.errors import BadInput, Problem, attempt
from bot.core.paths import CONTROL_PATH
from bot.core.policy import (
    OFF,
    PROVIDER_SETTINGS,
    AgentSettings,
    AgentsFile,
    Contract,
    Policy,
    Profile,
    ProfileFile,
    Universe,
)
from bot.core.text import shown, suggest

TEMPLATE = Path(__file__).parents[2] / "template"
PROFILES = "policy/profiles"
AGENTS = "policy/agents.toml"
INSTRUMENTS = "policy/instruments.csv"
EARNINGS = "policy/earnings.csv"
GIT_SETTINGS = "policy/git.toml"  # Only needed where the git remote refuses pushes to refs/locks/.
LEASE_REFS, AS_BRANCHES = "refs/locks/", "refs/heads/locks/"
OVERRIDE = "settings"  # Shown in place of a file's name for a setting that was given on the command line or in a call.
MAX_PROFILES = 50
_PROFILE_NAME = re.compile(r"[a-z][a-z0-9_]{0,23}")
_RESERVED = ("shared", "reference")  # Folders of memory/ that belong to no profile.


def load_policy(root: Path) -> Policy:
    problems: list[Problem] = []
    profiles, universe = attempt(problems, load_profiles, root), attempt(problems, load_universe, root)
    if profiles is None or universe is None:
        raise BadInput(problems)
    return Policy(profiles, universe)


def load_profiles(root: Path, only: str | None = None, *, agents_file: bool = True) -> dict[str, Profile]:
    """With `only`, just that profile is read, so that a mistake in another's file cannot stop its exits."""
    problems: list[Problem] = []
    labels = _profile_files(root, problems)
    if own := [label for label in labels if _name(label) == only]:
        labels, problems = own, [problem for problem in problems if _name(problem.file) == only]
    shared = attempt(problems, read_agents, root) if agents_file else AgentsFile(version=1)
    files = {
        label: attempt(problems, lambda path, label: fit(read_toml(path, label), ProfileFile), root / label, label)
        for label in labels
    }
    if problems or shared is None:
        raise BadInput(problems)
    return {_name(label): _profile(label, file, shared) for label, file in files.items() if file}


def read_agents(root: Path) -> AgentsFile:
    return fit(read_toml(root / AGENTS, AGENTS), AgentsFile)


def research_profile(root: Path, name: str) -> Profile:
    """A profile for research that trades nothing: the desk's agents.toml, and none of the desk's own profiles."""
    shipped = load_profiles(TEMPLATE, "cautious")["cautious"].file.model_copy(update={"agents": AgentSettings()})
    return _profile(f"{PROFILES}/{name}.toml", shipped, read_agents(root))


def load_shipped_profile(root: Path, name: str) -> Profile:
    """A profile from Bullpen's template, combined with the desk's own agents.toml."""
    file = load_profiles(TEMPLATE, name)[name].file
    return _profile(f"{PROFILES}/{name}.toml", file, read_agents(root))


def bare_profile(name: str, file: ProfileFile) -> Profile:
    """A profile made from this file alone, with no settings from agents.toml."""
    return _profile(f"{PROFILES}/{name}.toml", file, AgentsFile(version=1))


def with_settings(profile: Profile, settings: Mapping[str, object]) -> Profile:
    """The profile with overrides such as `{"limits.trailing_stop_pct": 12}`, which are checked as a file's would be."""
    given: dict[str, Any] = {}
    for key, value in settings.items():
        typed: Any = Decimal(str(value)) if isinstance(value, Real) and not isinstance(value, bool) else value
        for part in reversed(key.split(".", MAX_DEPTH)):
            typed = {part: typed}
        given = overlay(given, typed)
    agents = profile.agents.model_dump(exclude_unset=True)
    if settings.get("agents.provider", profile.agents.provider) != profile.agents.provider:
        agents = {name: value for name, value in agents.items() if name not in PROVIDER_SETTINGS}
    file = fit(Document(OVERRIDE, given, {(): 0}, []), ProfileFile, profile.file.model_dump() | {"agents": agents})
    origins = {key.removeprefix("agents."): OVERRIDE for key in settings if key.startswith("agents.")}
    return Profile(profile.name, file, file.agents, profile.agent_origins | origins)


def save_profile(root: Path, profile: Profile) -> None:
    """Replaces the profile's file, so that a saved backtest holds the settings that it ran under."""
    own = (label for label in _profile_files(root, []) if _name(label) == profile.name)
    label = next(own, f"{PROFILES}/{profile.name}.toml")
    values = profile.file.model_dump(mode="json", exclude_unset=True)
    (root / label).write_text("".join(f"{line}\n" for line in _toml_lines(values)), encoding="utf-8")


def _toml_lines(table: dict[str, Any], prefix: str = "") -> Iterator[str]:
    for name, value in table.items():
        key = prefix + (name if name.isidentifier() else json.dumps(name))
        if isinstance(value, dict) and value:
            yield from _toml_lines(value, f"{key}.")
        elif value is not None:
            is_percent = name.endswith("_pct") and value != OFF and prefix != "params."
            yield f"{key} = {json.dumps(f'{value}%' if is_percent else value, ensure_ascii=False)}"


def profile_names(root: Path) -> tuple[list[str], list[Problem]]:
    """The profiles' names, taken from their file names without reading the files, and any problems with the names."""
    problems: list[Problem] = []
    return [_name(label) for label in _profile_files(root, problems)], problems


def load_universe(root: Path) -> Universe:
    problems: list[Problem] = []
    instruments = attempt(problems, read_instruments, root / INSTRUMENTS, INSTRUMENTS)
    earnings = attempt(problems, read_verified_earnings, root / EARNINGS, EARNINGS)
    if instruments is None or earnings is None:
        raise BadInput(problems)
    return Universe(instruments, earnings, series=SeriesFiles((root / DESKS_SERIES,)))


def check_desk(root: Path) -> tuple[Policy | None, list[Problem]]:
    """The policy, or None if it does not load, and every mistake in the policy and in control.md."""
    problems: list[Problem] = []
    policy = attempt(problems, load_policy, root)
    attempt(problems, lease_refs, root)
    content = attempt(problems, read_bytes, root / CONTROL_PATH, CONTROL_PATH, control.MAX_BYTES)
    if content is not None:
        switch = control.parse_control(content)
        names = profile_names(root)[0]
        sales = [(sale.profile, sale.symbol, sale.line) for sale in switch.sales]
        strangers = [
            Problem(CONTROL_PATH, line, f"there is no profile named {shown(name)}", suggest(name, names))
            for name, _, line in (*switch.resets, *switch.acks, *switch.handovers, *sales)
            if names and name not in names
        ]
        problems += sorted([*switch.problems, *strangers], key=lambda problem: problem.line)
    return policy, problems


def _name(label: str) -> str:
    return Path(label).stem.lower()


def _profile_files(root: Path, problems: list[Problem]) -> list[str]:
    paths = sorted(path for path in (root / PROFILES).glob("[!.]*") if ".toml" in map(str.lower, path.suffixes))
    labels: dict[str, str] = {}
    for path in paths[:MAX_PROFILES]:
        label, name = f"{PROFILES}/{path.name}", _name(path.name)
        # Notepad appends .txt by accident. Other endings, such as .bak, are deliberate.
        if path.suffix.lower() == ".txt":
            problems.append(Problem(label, 0, "a profile's file must end in .toml", f"Rename it to {path.stem}."))
        elif path.suffix.lower() != ".toml":
            continue
        elif not _PROFILE_NAME.fullmatch(name) or name in _RESERVED:
            remedy = "Rename the file: a letter, then up to 23 letters, digits or _, and not `shared` or `reference`."
            problems.append(Problem(label, 0, f"{shown(name)} cannot be a profile's name", remedy))
        elif labels.setdefault(name, label) != label:
            problems.append(Problem(label, 0, f"{labels[name]} has the same name", "Rename or remove one of them."))
    if len(paths) > MAX_PROFILES:
        problems.append(Problem(PROFILES, 0, f"there are over {MAX_PROFILES} profiles", "Remove some."))
    if not paths:
        remedy = "Run `bullpen init DIR` to make a desk."
        problems.append(Problem(PROFILES, 0, "there is no profile here", remedy))
    return list(labels.values())


def _profile(label: str, file: ProfileFile, shared: AgentsFile) -> Profile:
    own = file.agents.model_dump(exclude_unset=True)
    common = shared.model_dump(exclude_unset=True, exclude={"version"})
    if own.get("provider", shared.provider) != shared.provider:
        common = {name: value for name, value in common.items() if name not in PROVIDER_SETTINGS}
    document = Document(label, overlay(common, own), {}, [])
    agents = fit(document, AgentSettings)
    origins = dict.fromkeys(_keys(agents.model_dump()), "default")
    origins |= dict.fromkeys(_keys(common), AGENTS) | dict.fromkeys(_keys(own), label)
    return Profile(_name(label), file, agents, origins)


def _keys(settings: dict[str, Any], prefix: str = "") -> Iterator[str]:
    for name, value in settings.items():
        yield f"{prefix}{name}"
        if isinstance(value, dict):
            yield from _keys(value, f"{prefix}{name}.")


def _lease_prefix(prefix: str) -> str:
    """Allows only the two known ref prefixes, since every ref under the prefix is read as a lease."""
    if (prefix := prefix.rstrip("/") + "/") not in (LEASE_REFS, AS_BRANCHES):
        raise ValueError(f'write "{LEASE_REFS}" or "{AS_BRANCHES}"')
    return prefix


class GitFile(Contract):
    version: Literal[1]
    lease_refs: Annotated[str, AfterValidator(_lease_prefix)]


def lease_refs(root: Path) -> str:
    if not (root / GIT_SETTINGS).exists():
        return LEASE_REFS
    return fit(read_toml(root / GIT_SETTINGS, GIT_SETTINGS), GitFile).lease_refs
