"""A stand-in for ODI that runs the steps of clients/odi on real Groovy."""
