"""The types that every other package shares: values, events, policy and ports."""
