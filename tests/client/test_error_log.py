import tracemalloc

import pytest

from lockd_client import InvalidInput, UnreadableLog
from lockd_client.error_log import Logs
from tests.harness.loaders import check_samples, sqlldr_log


def read(path, log_format=None, encoding=None):
    return Logs.given(path, False, log_format, encoding, False).read()


def test_every_sample_is_counted_or_refused(client, name, tmp_path):
    client.acquire(name, guid="g")
    work = client.work(name, guid="g")

    def report(step, file, sample):
        try:
            work.report(step=step, error_log=file, log_format=sample.format, log_encoding=sample.encoding)
        except UnreadableLog as error:
            return str(error)
        return ""

    check_samples(client, name, tmp_path, report)


def test_a_mainframes_new_line_ends_a_row(tmp_path):
    (tmp_path / "log").write_bytes("SMITH\x85".encode("cp037") * 500)
    assert read(tmp_path / "log", encoding="cp037").errors == 500


@pytest.mark.parametrize("options", [{"log_format": "xml"}, {"encoding": "klingon"}, {"encoding": "zip"}])
def test_an_unknown_format_or_encoding_is_refused(options):
    with pytest.raises(InvalidInput):
        read("log", **options)


@pytest.mark.parametrize(("log_format", "expected"), [("lines", 20_001), ("csv", 20_000), ("sqlldr", 3)])
def test_a_huge_log_takes_little_memory(tmp_path, log_format, expected):
    start = sqlldr_log(3).encode() if log_format == "sqlldr" else b"rejected row\n" * 20_000
    (tmp_path / "log").write_bytes(start + b"x" * 10_000_000)
    tracemalloc.start()
    rejects = read(tmp_path / "log", log_format)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (rejects.errors, len(rejects.excerpt)) == (expected, 72 * 1024)
    assert peak < 3_000_000


def test_how_to_read_a_log_is_refused_without_one(client, name):
    with client.lease(name) as lease, pytest.raises(InvalidInput, match="log_format needs error_log"):
        lease.report(rows=1, log_format="csv")
