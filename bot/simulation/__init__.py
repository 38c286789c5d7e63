"""The real routines under a simulated clock."""
