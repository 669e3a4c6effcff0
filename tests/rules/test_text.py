import pytest

from lockd.rules.text import notes
from lockd_shared.durations import format_age, parse_duration


@pytest.mark.parametrize(
    "name",
    [
        "PASSWORD",
        "db.passwd",
        "dbPwd",
        "API_KEY",
        "apiKey",
        "KEY",
        "GH_TOKEN",
        "PGPASSWORD",
        "DB_PASS",
        "Secret1",
    ],
)
def test_a_name_that_suggests_a_secret_is_masked(name):
    assert notes.params({name: "x"}) == {name: "***"}


@pytest.mark.parametrize("name", ["DATE_KEY", "BYPASS_CHECKS", "AUTHOR", "PASSENGERS", "TOKENIZER"])
def test_other_names_are_kept(name):
    assert notes.params({name: "x"}) == {name: "x"}


@pytest.mark.parametrize(
    ("typed", "stored"),
    [
        ("postgresql://etl:p@ss/w@db:5432/dw", "postgresql://etl:***@db:5432/dw"),
        ("scott/tiger@orcl", "scott/***@orcl"),
        ("/data/in@2026 ops@example.com", "/data/in@2026 ops@example.com"),
        ("redis://:pw@cache", "redis://:***@cache"),
        ("jdbc:oracle:thin:etl/tiger@db:1521:dw", "jdbc:oracle:thin:etl/***@db:1521:dw"),
        ("jdbc:sqlserver://db;user=a;Password={x;y};ssl=1", "jdbc:sqlserver://db;user=a;Password=***;ssl=1"),
        ("https://h/p?a=1&access_token=abc&b=2", "https://h/p?a=1&access_token=***&b=2"),
        ('{"password": "a b"}', '{"password": ***}'),
        ("https://host:8443/path", "https://host:8443/path"),
    ],
)
def test_a_password_inside_a_value_is_masked(typed, stored):
    assert notes.params({"URL": typed}) == {"URL": stored}


@pytest.mark.parametrize(
    ("typed", "seconds"), [("90", 90), ("1.5", 1.5), ("5M\r", 300), ("1h 30m", 5400), ("7d", 604800)]
)
def test_durations(typed, seconds):
    assert parse_duration(typed) == seconds


@pytest.mark.parametrize("typed", ["", "-5", "5x", "1h30", "nan", "inf", "1e9", "9" * 400])
def test_bad_durations(typed):
    with pytest.raises(ValueError, match=r"duration|limit"):
        parse_duration(typed)


def test_ages():
    assert [format_age(each) for each in (-1, 45.9, 750, 12_030, 180_500)] == [
        "0s",
        "45s",
        "12m",
        "3h20m",
        "2d2h",
    ]


@pytest.mark.parametrize(
    ("line", "kept"),
    [
        ("12/03/2024,42,bob@example.com,bad", None),
        ("N/A,42,bob@example.com", None),
        ("1,token=ABC,amount=-5", "1,token=***,amount=-5"),
        ("userid=scott/tiger control=x", "userid=scott/*** control=x"),
        ("CREATE USER x IDENTIFIED BY tiger", "CREATE USER x IDENTIFIED BY ***"),
        ("Password: tiger\tpostgresql://u:tiger@db", "Password: ***\tpostgresql://u:***@db"),
    ],
)
def test_a_log_loses_its_passwords_and_keeps_its_rows(line, kept):
    assert notes.log_excerpt(line) == (kept or line) + "\n"
