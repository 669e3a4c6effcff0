"""What the service promises, run on SQLite and on PostgreSQL with no opt-outs."""
