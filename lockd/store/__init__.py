"""The only SQL on lockd's own database."""
