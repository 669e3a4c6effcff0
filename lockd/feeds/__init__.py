"""Readers of the event log. Each runs in its own thread, and none can delay a lease or another feed."""
