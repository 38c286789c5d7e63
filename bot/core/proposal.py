"""A strategy proposal: a suggestion that no code ever acts on. Only a person changes policy, by editing it."""

from datetime import date
from typing import Annotated, Literal

from pydantic import Field

from bot.core.policy import Contract

Text = Annotated[str, Field(pattern=r"\S", max_length=1200)]
Title = Annotated[str, Field(pattern=r"\S", max_length=200)]


class Proposal(Contract):
    """One file, `memory/PROFILE/proposals/NAME.json`."""

    version: Literal[1]
    status: Literal["DRAFT", "REJECTED"] = Field(description="To accept one, edit the policy and delete the file")
    day: date
    author: Title
    title: Title
    change: Text = Field(description="What a person would edit")
    evidence: Text = Field(description="The figures that call for it")
    test: Text = Field(description="How to tell whether it helps")
    rollback: Text = Field(description="When and how to undo it")
