"""The use cases. Each opens a desk, picks its adapters and returns data, for a command or for the Python API."""
