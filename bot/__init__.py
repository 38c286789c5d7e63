"""Bullpen: a paper-trading desk that lives in a git repository."""
