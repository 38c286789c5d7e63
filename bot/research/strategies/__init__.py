"""Strategies: what one sees, how it is loaded and run, and the four that are built in. See docs/strategies.md."""
