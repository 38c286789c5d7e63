"""Reads a desk's league. It needs no key and no network."""

from pathlib import Path

from bot.adapters.stores.folder import FolderStore
from bot.league.record import LeagueRecord
from bot.league.table import LeagueTable, league_table
from bot.ledger.history import collector_paused


def read_league(root: Path) -> LeagueTable:
    """Recomputed from the stored rounds, and empty if there are none. Raises BadInput if one was changed."""
    with collector_paused():
        record = LeagueRecord(FolderStore(root, paths=()))
        return league_table(record.rounds, record.results)
