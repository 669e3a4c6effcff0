"""The lockctl command."""
