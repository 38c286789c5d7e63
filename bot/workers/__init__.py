"""Each symbol's study as a Celery task. A worker gets evidence and gives back a study, and can reach no account."""
