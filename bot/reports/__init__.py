"""What people read, rendered from the ledger."""
