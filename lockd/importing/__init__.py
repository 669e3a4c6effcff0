"""`lockd import`: reading a site's own status table, from its database or from a file."""
