"""What is due at a wake-up, and how each routine is done."""
