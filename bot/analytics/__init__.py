"""Figures computed from a ledger: returns, ratios, significance and attribution."""
