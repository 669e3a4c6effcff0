"""The code that `make proto` generates from lockd.proto, and the descriptor pool that it uses."""
