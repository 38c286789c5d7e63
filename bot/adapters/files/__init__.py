"""Readers for the files that people write or download."""
