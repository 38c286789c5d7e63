"""Commands, and the wiring of adapters to routines."""
