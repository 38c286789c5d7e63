"""Shadow books: what the agents' plans, random pickers, the heuristic and equal weight earn on the same prices."""
