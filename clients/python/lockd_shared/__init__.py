"""The values, options and views that the server and its clients share. Importing it loads nothing."""

# Both packages take their version from this line.
VERSION = "0.3.1"
DEFAULT_ADDRESS = "127.0.0.1:7420"
# What a report adds to a run and its step.
COUNTS = ("rows", "inserted", "updated", "deleted", "errors")
