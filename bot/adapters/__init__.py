"""The outside world behind the ports: brokers, feeds, models and storage."""
