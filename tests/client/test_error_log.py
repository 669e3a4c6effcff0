import csv
import io
import tracemalloc

import pytest

from lockd_client import InvalidInput, UnreadableLog
from lockd_client.error_log import Logs
from lockd_client.log_formats import FORMATS, Uncountable
from tests.harness.loaders import PARTS, UNUSABLE_PATTERNS, check_logs, sqlldr_log


def read(path, log_format=None, encoding=None, match=None):
    return Logs.given(path, False, log_format, encoding, match, False).read()


@pytest.mark.parametrize("part", PARTS)
def test_every_sample_is_counted_or_refused(client, name, tmp_path, part):
    client.acquire(name, guid="g")
    work = client.work(name, guid="g")

    def report(step, file, options):
        try:
            work.report(step=step, error_log=file, **options)
        except UnreadableLog as error:
            return str(error)
        return ""

    check_logs(part, client, name, tmp_path, report)


@pytest.mark.parametrize("pattern", ["", *UNUSABLE_PATTERNS])
def test_a_pattern_that_not_every_client_would_read_alike_is_refused(pattern):
    with pytest.raises(InvalidInput, match="log_match: "):
        read("log", match=pattern)


def test_a_pattern_goes_with_no_other_format():
    with pytest.raises(InvalidInput, match="cannot go with the log format csv"):
        read("log", "csv", match="a")


@pytest.mark.parametrize("options", [{"log_format": "xml"}, {"encoding": "klingon"}, {"encoding": "zip"}])
def test_an_unknown_format_or_encoding_is_refused(options):
    with pytest.raises(InvalidInput):
        read("log", **options)


@pytest.mark.parametrize(
    ("log_format", "match", "expected"),
    [("lines", None, 20_001), ("lines", "row$", 20_000), ("csv", None, 20_000), ("sqlldr", None, 3)],
)
def test_a_huge_log_takes_little_memory(tmp_path, log_format, match, expected):
    start = sqlldr_log(3).encode() if log_format == "sqlldr" else b"rejected row\n" * 20_000
    (tmp_path / "log").write_bytes(start + b"x" * 10_000_000)
    tracemalloc.start()
    rejects = read(tmp_path / "log", log_format, match=match)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (rejects.errors, len(rejects.excerpt)) == (expected, 72 * 1024)
    assert peak < 3_000_000


def test_how_to_read_a_log_is_refused_without_one(client, name):
    with client.lease(name) as lease, pytest.raises(InvalidInput, match="log_format needs error_log"):
        lease.report(rows=1, log_format="csv")


def every_cut(text):
    """The first two pieces are joined, to look for a `sep=` line."""
    yield [b"", b"", *(bytes([each]) for each in text)]
    for at in range(len(text) + 1):
        yield [b"", b"", text[:at], text[at:]]


@pytest.mark.parametrize(
    "rows",
    [
        '1,"a\nb"\n\n"c\n\n",2\n',
        '1,"a""\n""b"""\n"""",""\n""\n',
        '1,5" nail\n2,6"" nail,"a\nb"\n3,""',
        '1,"a"b"\n2,"a""b"c,"d\ne"\n3,"f"',
    ],
    ids=["line ends", "doubled quotes", "stray quotes", "text after a quote"],
)
def test_rows_are_counted_as_the_csv_module_does_wherever_a_read_ends(rows):
    expected = sum(1 for row in csv.reader(io.StringIO(rows)) if row)
    assert {FORMATS["csv"](pieces).rejected for pieces in every_cut(f"id,note\n{rows}".encode())} == {
        expected
    }


@pytest.mark.parametrize("rows", [b'1,"a\n2,b\n', b'1,"a\n2,"b\n3,c\n', b'1,"a""\n', b'1,"\n"""b\n', b'1,"'])
def test_an_open_quote_is_refused_wherever_a_read_ends(rows):
    for pieces in every_cut(b"id,note\n" + rows):
        with pytest.raises(Uncountable, match="quote is not closed"):
            FORMATS["csv"](pieces)


def test_a_huge_quoted_field_takes_little_memory(tmp_path):
    (tmp_path / "log").write_bytes(
        b'id,note\n1,"' + b'{""key"": ""a long value""}\r\n' * 300_000 + b'"\n2,b\n'
    )
    tracemalloc.start()
    rejects = read(tmp_path / "log", "csv")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert rejects.errors == 2
    assert peak < 3_000_000
