"""The append-only record, and what is replayed from it."""
