"""Prices and evidence."""
