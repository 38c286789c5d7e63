"""Each is written as an owner would write one, and can be copied to policy/strategies/ and changed."""
