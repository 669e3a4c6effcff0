"""Loaders' files, which every client must count alike, and a stand-in for SQL*Loader."""

import gzip
from typing import NamedTuple


def sqlldr_log(rejected, notice="", discarded=0):
    rejects = "".join(
        f"Record {number + 1}: Rejected - Error on table SALES, column AMOUNT.\nORA-01722: invalid number\n\n"
        for number in range(rejected)
    )
    return (
        "\nSQL*Loader: Release 19.0.0.0.0 - Production on Thu Dec 31 02:00:00 2026\n\n"
        f"Control File:   sales.ctl\n  Bad File:     sales.bad\nErrors allowed: 50\n\n{rejects}{notice}\n"
        f"Table SALES:\n  {90 - discarded} Rows successfully loaded.\n"
        f"  {rejected} Rows not loaded due to data errors.\n\n"
        f"Total logical records skipped:          0\nTotal logical records read:     {90 + rejected:>9}\n"
        f"Total logical records rejected: {rejected:>9}\nTotal logical records discarded: {discarded:>8}\n"
    )


GAVE_UP = "MAXIMUM ERROR COUNT EXCEEDED - Above statistics reflect partial run.\n"
_UNUSABLE = (
    "The following index(es) on table SALES were processed:\nindex DW.{} was made unusable due to:\n{}\n"
)
BROKE_AN_INDEX = _UNUSABLE.format("SALES_PK", "ORA-01452: cannot CREATE UNIQUE INDEX; duplicate keys found")
_SKIPPED_AN_INDEX = _UNUSABLE.format(
    "SALES_IX partition P1", "ORA-26025: SKIP_INDEX_MAINTENANCE option requested"
)
# As Microsoft's bcp writes its -e file: a line about the error, and then the row.
BCP_ERRORS = (
    "#@ Row 2, Column 2: Invalid character value for cast specification @#\r\n2\tx\t\0\t\0\t\0\t\0\t\0\r\n"
    "#@ Row 7, Column 3: String data, right truncation @#\r\n7\t1\ta note\r\nof two lines\t\0\t\0\r\n"
)


def install_sqlldr(folder, rejected):
    """As in its manual: always a log, a bad file only on rejects, and exit 2 for rejects or for giving up."""
    (folder / "made.txt").write_text(sqlldr_log(rejected, GAVE_UP if rejected > 50 else ""))
    on_rejects = f"seq {rejected} >sales.bad; exit 2" if rejected else ""
    script = f'#!/bin/sh\n[ "$1" = control=sales.ctl ] || exit 1\ncat made.txt >sales.log\n{on_rejects}\n'
    (folder / "sqlldr").write_text(script)
    (folder / "sqlldr").chmod(0o755)


class Sample(NamedTuple):
    content: bytes
    # The count, or words of the refusal.
    expected: int | str
    format: str | None = None
    encoding: str | None = None
    # What must be readable in its excerpt.
    shows: str = ""
    match: str | None = None

    @property
    def options(self):
        """As Python names them."""
        given = {"log_format": self.format, "log_encoding": self.encoding, "log_match": self.match}
        return {name: value for name, value in given.items() if value}


_CZECH, _KOREAN = "Kučera chybí částka", "똠방각하 금액 없음"
_FIXED = "".join(f"{number:05}SMITH     0012.50" for number in range(500))
_COLUMNS = [f"column_{number}" for number in range(20)]
_MESSAGES = (
    "INFO 0 errors\r\nERROR 17: Kučera [a\\d] (x)\r\n\r\n  error\t9 {\r\nERRORS 3\x85ERROR 4\r\n".encode()
    + b"ERROR 5: \xff\0 & end"
)
# A pattern, and how many of those lines it matches.
_PATTERNS = {
    "^ERROR": 3,
    r"^ERROR \d+:": 2,
    r"(?i)^\s*error\b": 3,
    r"^(?:INFO|ERRORS) [[:digit:]]{1,2}": 2,
    r"\w\t\S \{$": 1,
    r"Kučera \[a\\d] \(x\)$": 1,
    "[][&]": 2,
    "3.*4$|: .* end$": 2,
    "^": 5,
    "-x|absent": 0,
}
SAMPLES = {
    "empty": Sample(b"", 0),
    "only a mark": Sample(b"\xef\xbb\xbf \r\n\t\n", 0),
    "blank in utf-16": Sample("\r\n".encode("utf-16"), 0),
    "any line end": Sample(b"a b\n\n  \nc\r\nd\re", 4),
    "one unended row": Sample(b"bad row", 1),
    "a long row": Sample(b"x" * (72 * 1024 - 1) + b"\r\ny" + b" " * 80_000 + b"z\n", 2),
    "informatica": Sample(b'0,D,1921,D,Nelson,D,,N\n3,D,1922,D,"Page,T,12,O\n', 2),
    "a stray nul": Sample(b"1921,Nelson\0,Main Street 12,Springfield\n", 1),
    "utf-16": Sample(f"{_CZECH}\r\n".encode("utf-16"), 1, shows=_CZECH),
    "utf-16be": Sample(f"\ufeff{_CZECH}".encode("utf-16be"), 1, encoding="cp1252", shows=_CZECH),
    "utf-16 unmarked": Sample(f"{_CZECH}\r\n".encode("utf-16le"), "needs its encoding named"),
    "utf-16 named": Sample(f"{_CZECH}\r\n".encode("utf-16le"), 1, encoding="utf-16le", shows=_CZECH),
    "cp949": Sample(f"{_KOREAN}\r\n".encode("cp949"), 1, encoding="cp949", shows=_KOREAN),
    "cp949 unnamed": Sample(f"{_KOREAN}\r\n".encode("cp949"), 1),
    "fixed-width": Sample(_FIXED.encode(), "no line ends"),
    "one wide fixed-width row": Sample(b"x" * 5000 + b"\r\n", 1),
    "a long unended row": Sample(b"1921,Nelson," * 500, 1),
    "a long unended message": Sample(b"The amount of row 17 is not a number. " * 9, 1),
    "bell as delimiter": Sample(b"1\x07a\x07b\n2\x07c\x02d\x03e\n", 2),
    "padded with nuls": Sample(b"1921SMITH\0\0\0\0\0\0\0\0\0\0\0\n" * 3, 3),
    "u+0085": Sample("a\x85b\nc\u2028d\n\x85\n".encode(), 3),
    "u+0085 unended": Sample("a\x85b".encode(), 1),
    "u+0085 in csv": Sample("id,note\n1,a\x85b\n".encode(), 1, "csv"),
    "a byte that its encoding lacks": Sample(b"a\x81\nb\x85c\n", 2, encoding="cp1252"),
    "a stray byte in named utf-8": Sample(b"a\xff\nb\n", 2, encoding="utf-8"),
    "utf-16 cut short": Sample("a\r\nbc".encode("utf-16")[:-1], 2),
    "ebcdic with nl": Sample("SMITH\x85".encode("cp037") * 500, 500, encoding="cp037"),
    "a small compressed log": Sample(gzip.compress(b"1,a\n"), "binary or compressed"),
    "binary": Sample(bytes(range(256)) * 9, "binary or compressed"),
    "one wide row": Sample(b"1921," + b"x" * 9000 + b"\n", 1),
    "fixed-width ebcdic": Sample(_FIXED.encode("cp037"), "no line ends"),
    "ebcdic": Sample("SMITH 12\n".encode("cp037") * 500, "no line ends"),
    "ebcdic named": Sample("SMITH 12\n".encode("cp037") * 500, 500, encoding="cp037", shows="SMITH 12\n"),
    "compressed": Sample(gzip.compress(_FIXED.encode(), mtime=0), "binary or compressed"),
    "csv header": Sample(b"\xef\xbb\xbfid,note\r\n", 0, "csv"),
    "csv unended header": Sample(",".join(_COLUMNS).encode(), 0, "csv"),
    "csv unended bars": Sample("|".join(_COLUMNS).encode(), 0, "csv"),
    "csv padded header": Sample(" | ".join(each.ljust(12) for each in _COLUMNS).encode(), 0, "csv"),
    "csv padded records": Sample(b"id,note     " + b"1,a         " * 2, "no line ends", "csv"),
    "csv full records": Sample(b"id,note" + b"1,abcde" * 900, "no line ends", "csv"),
    "csv parted by rs": Sample(b"id,note\x1e1,a\x1e", "no line ends", "csv"),
    "csv parted by u+0085": Sample("id,note\x851,a\x85".encode(), "no line ends", "csv"),
    "csv ebcdic": Sample(("id,mail\n" + "1,kim@example.com\n" * 9).encode("cp037"), "no line ends", "csv"),
    "csv sep clean": Sample(b"\xef\xbb\xbfsep=;\r\nid;note\r\n", 0, "csv"),
    "csv sep": Sample(b"sep=,\nnote\na\nsep=x\n", 2, "csv"),
    "csv row of nulls": Sample(b"id,note\n,\n", 1, "csv"),
    "csv three lines": Sample(b'id,note\n1,"a\n\n""b"",\nc"\n', 1, "csv"),
    "csv semicolons": Sample(b'"id";"note"\r\n1;"a\r\nb";x\r\n\r\n2;5" nail\r\n3;""', 3, "csv"),
    "csv tabs": Sample('id\tnote\r\n1\t"a\nb"\r\n'.encode("utf-16"), 1, "csv"),
    "csv one column": Sample(b'note\n"a,b"\nc\n', 2, "csv"),
    "csv one column with a comma": Sample(b"note\nc\nSmith, Kim\na;b\n", 3, "csv"),
    "csv open quote": Sample(b'id,note\n1,"a\n2,b\n', "quote is not closed", "csv"),
    "csv two open quotes": Sample(b'id,note\n1,"a\n2,"b\n', "quote is not closed", "csv"),
    "sqlldr clean": Sample(sqlldr_log(0).encode(), 0, "sqlldr"),
    "sqlldr": Sample(sqlldr_log(7).replace("\n", "\r\n").encode(), 7, "sqlldr", shows="ORA-01722"),
    "sqlldr gave up": Sample(sqlldr_log(51, GAVE_UP).encode(), "end of its data, with 51", "sqlldr"),
    "sqlldr killed": Sample(sqlldr_log(7).encode()[:300], "no 'Total logical records rejected'", "sqlldr"),
    "sqlldr killed in its second load": Sample(
        (sqlldr_log(0) + sqlldr_log(7)[:300]).encode(), "no 'Total logical records rejected'", "sqlldr"
    ),
    "sqlldr as lines": Sample(sqlldr_log(0).encode(), "give the log format sqlldr"),
    "sqlldr broke an index": Sample(
        sqlldr_log(0, BROKE_AN_INDEX).encode(), "left an index unusable", "sqlldr"
    ),
    "sqlldr skipped an index": Sample(sqlldr_log(0, _SKIPPED_AN_INDEX).encode(), 0, "sqlldr"),
    "sqlldr did both": Sample(
        sqlldr_log(0, _SKIPPED_AN_INDEX + BROKE_AN_INDEX).encode(), "unusable", "sqlldr"
    ),
    "sqlldr discarded some": Sample(sqlldr_log(2, discarded=89).encode(), 2, "sqlldr"),
    "sqlldr by pattern": Sample(sqlldr_log(4).encode(), 4, match="^Record .*: Rejected"),
    "bcp": Sample(BCP_ERRORS.encode(), 2, shows="a note", match="^#@ Row"),
    "bcp in utf-16": Sample(BCP_ERRORS.encode("utf-16"), 2, match="^#@ Row"),
    "matches in a long log": Sample(
        b"ERROR a\nfine\n" * 20_000 + b"ERROR" + b"x" * 200_000, 20_001, match="^ERROR"
    ),
    **{
        f"pattern {at}": Sample(_MESSAGES, count, match=each)
        for at, (each, count) in enumerate(_PATTERNS.items())
    },
}


# A pattern of files, and the rows in those that it names. `plant_logs` gives each file its own digit.
GLOBS = {
    "rej/**/*.dat": 1111,
    "rej/**": 11111,
    "**/t.dat": 1,
    "rej/**/deep/*.dat": 100,
    "rej/**/a [[]1]/**/*.dat": 110,
    "r*/**/*.{log,txt}": 10000,
    "rej/{t,absent}.dat": 1,
    "rej/*/*.dat": 1010,
    "absent/**/*.dat": 0,
}
UNUSABLE_PATTERNS = [
    "(",
    "*ERROR*",
    "(?=a)",
    r"[\d]",
    "[ä]",
    r"\<a",
    "a+?",
    '{"level"',
    "[a",
    "[z-a]",
    "a\nb",
]


def _plant_logs(folder):
    files = ["rej/t.dat", "rej/a [1]/u.dat", "rej/a [1]/deep/v.dat", "outside/w.dat", "rej/a [1]/x.log"]
    for digit, file in enumerate([*files, "rej/.hidden/t.dat"]):
        (folder / file).parent.mkdir(parents=True, exist_ok=True)
        (folder / file).write_text("x\n" * 10**digit)
    (folder / "rej/linked").symlink_to("../outside")
    (folder / "outside/loop").symlink_to("../rej")


# The table is checked a part at a time, so that no one test is long.
_SAMPLE_PARTS = 8
PARTS = [*range(_SAMPLE_PARTS), "globs", "discards"]


def check_logs(part, client, name, folder, report):
    """`report(step, file, options)` reports to the name's run, and returns its complaint if it has one."""

    def last_run():
        return client.run(next(iter(client.history(name))).id)

    def counted(step, file, options):
        complaint = report(step, file, options)
        [errors] = [each.errors for each in last_run().steps if each.name == step]
        return complaint, errors

    if part == "globs":
        _plant_logs(folder / "tree")
        for at, (pattern, rows) in enumerate(GLOBS.items()):
            found = counted(f"glob {at}", f"{folder}/tree/{pattern}", {"log_optional": True})
            assert found == ("", rows), pattern
    elif part == "discards":
        (folder / "all.log").write_text(sqlldr_log(0, discarded=90))
        assert counted("load", folder / "all.log", {"log_format": "sqlldr"}) == ("", 0)
        client.complete(name, guid=last_run().run.guid)
        [doubt] = [each.description for each in last_run().events if each.kind == "suspect"]
        assert doubt.endswith("all.log says that SQL*Loader discarded every record")
    else:
        for step, sample in list(SAMPLES.items())[part::_SAMPLE_PARTS]:
            (folder / step).write_bytes(sample.content)
            complaint, errors = counted(step, folder / step, sample.options)
            if isinstance(sample.expected, str):
                assert sample.expected in complaint and not errors, step
            else:
                assert (complaint, errors) == ("", sample.expected), step
                assert not sample.shows or sample.shows in last_run().error_log[-5000:], step
