"""Paper brokers."""
