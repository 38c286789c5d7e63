"""The league table as a notebook shows it."""

from itertools import accumulate

from bot.league.table import LeagueTable
from bot.reports.blocks import Block, Heading, Table
from bot.reports.league import correlation, entrant_standing, evidence, league_warnings
from bot.reports.notebook import Displayed, Plot


class DisplayedLeague(Displayed, LeagueTable, frozen=True):
    def _blocks(self) -> list[Block]:
        rows = [
            (row.name, row.rounds, correlation(row.rank_ic), evidence(row.evidence), entrant_standing(row))
            for row in self.entrants
        ]
        table = Table(("Entrant", ">Rounds", ">Rank correlation", ">Evidence", "Against luck"), rows)
        blocks: list[Block] = [Heading(self.headline), *league_warnings(self)]
        return [*blocks, table, self.caveat] if rows else blocks

    def _plot(self) -> Plot:
        # Plot the summed rank correlations, since e-values span many powers of ten and would flatten most lines.
        lines = {}
        for row in self.entrants:
            scored = {point.day: point.rank_ic for point in row.race if point.rank_ic is not None}
            lines[row.name] = list(zip(scored, accumulate(scored.values()), strict=True))
        return Plot("Weekly rank correlations, added up", lines, "{:+z.2f}")
