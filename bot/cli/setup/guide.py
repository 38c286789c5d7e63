"""The questions that `bullpen setup` asks on a terminal. Nothing on GitHub changes without a yes."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

import click

from bot.adapters.github import GitHubSettings
from bot.adapters.secrets import require, secret
from bot.adapters.stores.git_objects import Repository
from bot.app.setup import Key
from bot.core.errors import BadInput

_ON_GITHUB = re.compile(r"github\.com[:/]([\w.-]+/[\w.-]+?)(?:\.git)?/?$")


def guide(root: Path, keys: Sequence[Key]) -> None:
    """What is typed also goes into this process's environment, where the checks that follow look for it."""
    settings = _sign_in(root)
    stored = settings.secret_names()
    click.echo("Paste each value; it is not shown. Press Enter to skip one.", err=True)
    typed = {key.name: value for key in keys if (value := _ask(key, key.name in stored))}
    os.environ.update(typed)
    new = [key.name for key in keys if key.name in typed or (secret(key.name) and key.name not in stored)]
    if new and _agrees(f"Store {', '.join(new)} as secrets of {os.environ['GITHUB_REPOSITORY']}?"):
        for name in new:
            settings.set_secret(name, os.environ[name].strip())
    question = "Let GitHub Actions open pull requests, for earnings dates and for plans in review?"
    if settings.actions_may_open_pulls() is False and _agrees(question):
        settings.let_actions_open_pulls()


def wants_trust_feed() -> bool:
    question = (
        "Accept Finnhub's earnings dates without your review? A wrong one could let a buy through before a report."
    )
    return click.confirm(question, default=False, err=True)


def _sign_in(root: Path) -> GitHubSettings:
    if not secret("GITHUB_REPOSITORY"):
        url = Repository(root).text("config", "remote.origin.url", ok=1) if (root / ".git").exists() else ""
        if not (found := _ON_GITHUB.search(url)):
            raise BadInput("This desk is not on GitHub yet. Push it to a new repository, then run this again.")
        os.environ["GITHUB_REPOSITORY"] = found[1]
    if not secret("GITHUB_TOKEN"):
        question = "A GitHub token of the repository's owner (`gh auth token` prints one). It is not kept"
        os.environ["GITHUB_TOKEN"] = click.prompt(question, hide_input=True, err=True)
    token, repository = require(["GITHUB_TOKEN", "GITHUB_REPOSITORY"])
    return GitHubSettings(token, repository, secret("GITHUB_API_URL"))


def _ask(key: Key, is_stored: bool) -> str:
    if secret(key.name):
        return ""
    note = "stored already; paste it to check it from here" if is_stored else "needed" if key.needed else "optional"
    click.echo(f"\n{key.about}", err=True)
    answer: str = click.prompt(f"{key.name} ({note})", default="", show_default=False, hide_input=True, err=True)
    return answer.strip()


def _agrees(question: str) -> bool:
    return click.confirm(f"\n{question}", default=True, err=True)
