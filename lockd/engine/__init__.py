"""The write loop, and the calls that wait for it."""
