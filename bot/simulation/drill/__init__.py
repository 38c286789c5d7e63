"""The crash drill: the real routines and gateway under seeded faults, judged from the broker's own books."""
