"""Backtests, shadow books and the crash drill, all on a simulated clock."""
