"""The parts of `bullpen setup`."""
