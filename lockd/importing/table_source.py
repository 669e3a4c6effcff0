"""A site's status table, read from its database."""

from collections.abc import Iterator, Mapping

from sqlalchemy import Connection, column, inspect, select, table

from lockd.importing import sources
from lockd.importing.sources import Source, SourceRow
from lockd.rules.errors import Invalid
from lockd.warehouse import status_table

_ROWS_AT_A_TIME = 1000


def source(connection: Connection, schema: str | None, typed: str | None, given: Mapping[str, str]) -> Source:
    wanted = (typed or status_table.NAME.upper()).strip()
    if not schema and "." in wanted:
        schema, _, wanted = wanted.rpartition(".")
    schema = status_table.find_schema(connection, schema)
    name = status_table.find(connection, schema, wanted)
    if name is None:
        where = f"the schema {schema}" if schema else "the source's default schema"
        advice = "" if schema else ", or its schema with --schema"
        raise Invalid(f"{where} has no table {wanted}. Name the table with --table{advice}")
    header = [each["name"] for each in inspect(connection).get_columns(name, schema)]
    theirs = {ours: header[at] for ours, at in sources.match(header, given).items()}
    # Untyped, since an Oracle DATE holds a time of day that SQLAlchemy's Date would drop.
    found = table(name, *map(column, header), schema=schema)
    query = select(*(found.c[each].label(f"c{at}") for at, each in enumerate(theirs.values())))
    places = [list(theirs).index(each) if each in theirs else None for each in status_table.COLUMNS]
    id_column = theirs.get("job_id", "").upper()
    query = query.order_by(found.c[theirs.get("job_id", theirs["start_timestamp"])])

    def records() -> Iterator[SourceRow]:
        with connection.execute(query.execution_options(yield_per=_ROWS_AT_A_TIME)) as rows:
            for number, row in enumerate(rows, 1):
                values = [None if at is None else row[at] for at in places]
                yield SourceRow(f"row {number}" if values[0] is None else f"{id_column} {values[0]}", values)

    return Source(theirs, records, is_file=False)
