"""Reports for people, rendered from the ledger: the journal, messages, comments and the dashboard."""
