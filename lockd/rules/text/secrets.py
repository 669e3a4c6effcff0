"""Finding passwords in users' text. Whatever lockd stores, shows or logs has been through here.

No pattern may take more than linear time, so each begins with a fixed word and bounds what it skips.
"""

import re
from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple
from urllib.parse import quote, quote_plus

MASK = "***"

_SECRET_ANYWHERE = re.compile(
    r"passw(or)?d|passphrase|passcode|ps?wd|secret|credential|(api|access|private|account|shared)_?key|signature"
)
_SECRET_WORD = re.compile(
    r"(^|_)(pass|psw|creds|sas|[a-z]{0,8}pw|auth|authorization|[a-z]{0,12}token|(pg|db|ora|td|sql|mysql|admin|user|root|s?ftp|smtp)pass|sig)\d*($|_)"
)
# A bare KEY is a secret, but a warehouse is full of DATE_KEY and PARTITION_KEY.
_SECRET_KEY = re.compile(
    r"(^|(^|_)(app|aws|client|encryption|license|master|sas|sign(ing)?|ssh|storage|subscription|symmetric)_)key$"
)
# The value of such a parameter is user/password, with or without a host.
_LOGIN_NAME = re.compile(r"(^|_)(log[oi]n|user_?id|conn|connect|connection|cred)(_?str|_?string)?$")

_WORD = (
    r"(?:(?:passw(?:or)?d|ps?wd)(?:\d{1,2}|_(?!file|path|dir|expir|policy)[a-z0-9]{1,12})?"
    r"|passphrase|passcode|secret|(?<!unexpected )token"
    r"|(?<!create)credentials?|signature"
    r"|(?:api|access|account|private|secret|symmetric|subscription|encryption|master)[_-]?key"
    r"|account\.key\.[\w.]{1,100}"
    r"|(?<![a-z])(?:(?:db|pg|ora|td)?(?:pass|pw)|sig))"
)
_QUOTED = r""""(?:[^"\\\n]|\\.|"")*+"?|'(?:[^'\\\n]|\\.|'')*+'?|\{(?:[^}\n]|\}\})*+\}?"""
_PASSWORD = rf"(?!\*\*\*)(?:{_QUOTED}|[^\s;]+)"
# Between the words of a command, which Python prints as a list.
_GAP = r"""(?:["'], *| +)"""
_USER = r"[a-z][\w$#.\[\]-]{0,60}"
_ORACLE_LOGIN = (
    r"\b(?:(?:sqlldr|sqlplus|sqlcl|(?:exp|imp)(?:dp)?|rman +target|conn(?:ect)?)"
    r"(?:\.exe)? +(?:-\w+ +){0,4}"
    r"|(?:userid|logon) ?= ?)"
)
_KEY_STARTS = r"gh[pos]_|github_pat_|glpat-|xox[abprs]-|AIza|ya29\."


# Whether a seeming Oracle login is something else, given the text before, in and after its password.
_Spares = Callable[[str, str, str], bool]


class _Form(NamedTuple):
    # It needs one of each list, in lower case. Looking for them is a hundred times quicker than matching.
    clues: list[list[str]]
    # Its first group is kept, and the rest is the secret.
    pattern: re.Pattern[str]


def _forms(plain_value: str, assignment: str) -> list[_Form]:
    value = rf"(?:{_QUOTED}|{plain_value})"
    words = "pass pw pswd secret token credential _key -key ikey tkey skey ekey nkey ckey rkey .key sig"
    forms = [
        ("-----begin", r"(-----BEGIN [A-Z ]{0,30}PRIVATE KEY-----)[^-]*"),
        ("authorization", r"""(authorization["']? ?[=:] ?["']?(?:(?:bearer|basic|token) +)?+)[\w.~+/=*-]+"""),
        ("bearer", r"(\bbearer +)(?!(?-i:[A-Za-z][a-z]{0,11})\b)[\w.~+/=-]+"),
        # In a connection string a value runs to the semicolon, spaces and all.
        ("; and password pwd", r"""((?:password|pwd) ?= ?)(?![\s"'{])[^;=\n\t]{1,200}+(?=;)"""),
        ("; and password pwd", r"""(;\s?(?:password|pwd) ?= ?)(?![\s"'{])[^;=\n\t]{1,200}+(?=\n|$)"""),
        (
            f"= : and {words}",
            rf"""({_WORD}(?:{assignment}|\\?["'] ?[=:]>?) *+)(?!\*\*\*)(?:\\"[^"\n]*+"|{value})""",
        ),
        (f"< and {words}", rf"(<[\w:-]{{0,20}}{_WORD}>)[^<\n]+"),
        (f"- and {words}", rf"((?<![\w-])--?[\w-]{{0,30}}{_WORD}{_GAP})(?!['\"]?-){_PASSWORD}"),
        (
            "identified",
            rf"(\bidentified (?:with \w{{1,40}} )?by +(?:values +|password +)?)"
            rf"(?!(?:the|an?|its|their) ){_PASSWORD}",
        ),
        (
            "password secret token",
            rf"""(\b(?:password|secret|secret_access_key|session_token) +)(?=["']){_PASSWORD}""",
        ),
        (
            "/ and sql exp imp rman conn userid logon",
            rf"""({_ORACLE_LOGIN}["']?(?!to/){_USER}/)(?:"[^"\n]*"|[^\s@]+)""",
        ),
        ('/" /\\" and "@', rf"""(\b{_USER}/)\\?"[^"\n]{{1,128}}"(?=@)"""),
        ("logon", rf"((?:\.logon +[^\s,]{{1,200}}|\blogon +[\w.-]{{1,100}}/{_USER}) ?, ?){_PASSWORD}"),
        (".logdata", r"(\.logdata +\S{1,200}?@@)\S+"),
        ("replace", rf"(\*\*\* +replace +){_PASSWORD}"),
        (
            "secret_access_key account.key",
            rf"""((?:secret_access_key|account\.key\.[\w.]{{1,100}}["']),? +){_PASSWORD}""",
        ),
        (f"< and {words}", rf"((?:{_WORD}|secret\.key)</name>\s*<value>)[^<\n]+"),
        (f"value and {words}", rf"""({_WORD}["'] +value ?= ?){_PASSWORD}"""),
        ("override value", rf"(override value \[)[^\]\n]{{1,200}}+(?=\][^\n]{{0,100}}?{_WORD})"),
        ("getconnection", rf"""(getConnection\((?:"[^"\n]{{0,300}}", ?){{2}}){_PASSWORD}"""),
        ("azurewebsites", r"(azurewebsites\.net/\S{0,200}?[?&]code=)[^\s&]+"),
        ("mkstore", rf"(-createCredential +\S{{1,100}} +\S{{1,100}} +){_PASSWORD}"),
        ("pmpasswd", rf"(\bpmpasswd +){_PASSWORD}"),
        ("mysql mariadb", _option("mysql|mariadb|mysqldump|mysqlimport", r"-p(?=[^\s'])")),
        ("sql bcp", _option("sqlcmd|bcp|isql|osql", f"-P{_GAP}?")),
        ("pmcmd beeline sshpass tdload login", _option("pmcmd|beeline|sshpass|tdload|az login", f"-p{_GAP}")),
        ("infacmd", _option("infacmd", f"-pd{_GAP}")),
        ("pmrep", _option("pmrep", f"-x{_GAP}")),
        ("redis-cli", _option("redis-cli", f"-a{_GAP}")),
        ("vsql", _option("vsql", f"-w{_GAP}")),
        ("curl", _option("curl", r"""(?:-u|--user) ?["']?[^\s:]{1,100}:""")),
        ("using", rf"(\bconnect to \S{{1,100}} user \S{{1,100}} using +){_PASSWORD}"),
        ("slack discord", r"(hooks\.slack\.com/services/|discord(?:app)?\.com/api/webhooks/)[\w/-]+"),
        # Keys that say by their start what they are.
        ("ghp_ gho_ ghs_ github_pat_ glpat- xox aiza ya29.", rf"(?-i:\b({_KEY_STARTS}))[\w.-]{{20,}}"),
        ("dapi lockd_", r"(?-i:\b(dapi(?=[0-9a-f]{32})|lockd_(?=[\w-]{43})))[\w-]+"),
        ("eyj", r"(?-i:(?<![\w-])(eyJ))[\w-]{10,}+\.[\w-]{10,}+\.[\w-]*"),
    ]
    return [
        _Form([each.split() for each in clues.split(" and ")], re.compile(pattern, re.IGNORECASE))
        for clues, pattern in forms
    ]


def _option(tools: str, flag: str) -> str:
    """Return the pattern of a password that follows this flag on a command line of one of the tools."""
    return rf"(\b(?:{tools})\b[^\n;|]{{0,200}}?[\s'](?-i:{flag})){_PASSWORD}"


_IN_A_VALUE = _forms(r"[^\s;&]+", r" {0,20}=|:")
# A value ends with its column, or the rest of a rejected row would be lost.
_IN_A_LOG = _forms(r"[^\s;&,|]+", r" {0,20}=| ?:")
_CLUES = {clue for form in (*_IN_A_VALUE, *_IN_A_LOG) for clues in form.clues for clue in clues}
# What precedes the password in scheme://user:password@host, and in Oracle's user/password@host.
_LOGIN = re.compile(
    r"""(?x)
      # A port is no password, if a setting or, after a web address, another column follows it.
      (?: (?<=http) | (?<=https) ) :// [^:/]* : (?! \d+ (?:/.{0,300})? [,;|] )
    | (?<!http) (?<!https)         :// [^:/]* : (?! \d+ (?:/.{0,300})? ;[\w.]{1,100}= )
    | (?P<oracle> (?: ^ | [:="'(,;|<{\[] ) (?! (?i:n/a) [,;|] )
                 [A-Za-z][\w$\#]* (?: \[ [\w$\#]{1,60} ] )? / (?= .{1,128}$ ) )
    """
)
# The same as the whole of a parameter, where the password may hold spaces too, though not an option.
_WHOLE_LOGIN = re.compile(r"([A-Za-z][\w$#]*/|[\w+]+://[^\s:/]*:(?!\d+[/ ]))(?:(?! -).){1,128}@(\S+)")
_NEXT_COLUMN = re.compile(r"[,;|]")
_MAIL_DOMAIN = re.compile(r"(?i)(?!\w{0,20}(?:db|ora))(?:[\w-]{1,63}\.){1,8}[a-z]{2,20}(?![\w.:/-]*[\w:/])")
# In a person's sentence, etl/nightly@agent1 is a job on a host, if something speaks of jobs or hosts,
# and nothing of a database.
_JOB_ON_A_HOST = re.compile(r"""["'(]?[A-Za-z][\w-]*/(?:[a-z_/.-]+|[A-Z_/.-]+)@[\w.-]+["').,;:]*""")
_JOB_TALK = re.compile(
    r"(?i)\b(kill|stop|cancel|restart|rerun|job|plan)|@(agent|host|worker|node|runner|cron)"
)
_DATABASE_TALK = re.compile(r"(?i)\bora-|tns|orcl|jdbc|log[oi]n|connect|passw|@\w{0,20}(db|ora|xe)")
# Most names, numbers and dates need no closer look.
HARMLESS = re.compile(r"[\w.-]{0,23}")
_WORDS = re.compile(r"(?<!\S)[^\s@]*+@\S*")


@lru_cache(maxsize=512)
def is_secret(parameter: str) -> bool:
    words = _words(parameter)
    return not words.endswith(("_no", "_count", "_number", "_type")) and any(
        pattern.search(words) for pattern in (_SECRET_ANYWHERE, _SECRET_WORD, _SECRET_KEY)
    )


@lru_cache(maxsize=512)
def masked_value(parameter: str, value: str) -> str:
    if _LOGIN_NAME.search(_words(parameter)):
        value = re.sub(rf"(?i)^({_USER}/[^\s,]+ ?, ?|{_USER}/)[^@]+", rf"\g<1>{MASK}", value)
    if " " in value and (login := _WHOLE_LOGIN.fullmatch(value)) and not _MAIL_DOMAIN.match(login[2]):
        value = f"{login[1]}{MASK}@{login[2]}"
    return _masked(value, _IN_A_VALUE, _is_nothing)


def masked_sentence(text: str) -> str:
    is_about_jobs = _JOB_TALK.search(text) and not _DATABASE_TALK.search(text)
    return _masked(text, _IN_A_VALUE, _is_job if is_about_jobs else _is_nothing)


def masked_log(text: str, may_be_cut: bool) -> str:
    """A cut can part a password from the @ that betrays it, so a last word that could be a login is one."""
    if may_be_cut:
        start, last = text[:-300], text[-300:].rstrip()
        unfinished = r"""(://[^\s:/]*:|(?:^|[\s:="'(])[A-Za-z][\w$#]*/)\S+$"""
        text = start + re.sub(unfinished, rf"\g<1>{MASK}", last) + "\n"
    return _masked(text, _IN_A_LOG, _is_row)


def spellings(secret: str) -> set[str]:
    """Return the ways in which a library's error might quote it: as it is, in a URL, or escaped."""
    return {secret, quote(secret, safe=""), quote_plus(secret), repr(secret)[1:-1]}


def _masked(text: str, forms: list[_Form], is_spared: _Spares) -> str:
    if "@" in text:
        text = _WORDS.sub(lambda word: _masked_login(word[0], is_spared), text)
    if found := set(filter(text.lower().__contains__, _CLUES)):
        for clues, pattern in forms:
            if not any(map(found.isdisjoint, clues)):
                text = pattern.sub(rf"\g<1>{MASK}", text)
    return text


def _masked_login(word: str, is_spared: _Spares) -> str:
    # Real passwords hold an unescaped @ or /, so everything up to the last @ goes.
    before, _, host = word.rpartition("@")
    for login in _LOGIN.finditer(before):
        start, password = before[: login.end()], before[login.end() :]
        if not (login["oracle"] and is_spared(start, password, host)):
            return f"{start}{MASK}@{host}"
    return word


def _is_row(start: str, password: str, host: str) -> bool:
    """in/out,42,bob@example.com has the shape of a login, and masking it would lose a rejected row."""
    if not _NEXT_COLUMN.search(password) or _DATABASE_TALK.search(start[-100:]):
        return False
    return bool(_MAIL_DOMAIN.match(host))


def _is_job(start: str, password: str, host: str) -> bool:
    return bool(_JOB_ON_A_HOST.fullmatch(f"{start}{password}@{host}"))


def _is_nothing(_start: str, _password: str, _host: str) -> bool:
    return False


def _words(name: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])|\W+", "_", name).lower().strip("_")
