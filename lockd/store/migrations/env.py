"""Alembic runs this on the connection, and inside the transaction, that `Database` hands it."""

from alembic import context

context.configure(connection=context.config.attributes["connection"], version_table="lockd_version")
context.run_migrations()
