"""Strategies: what one sees, how it is loaded and run, and those that are built in. See docs/strategies.md."""
