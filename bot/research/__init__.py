"""From evidence to a plan: the screen, the briefing and the twelve roles."""
