"""API keys: a file of JSON lines that holds only their hashes."""

import fcntl
import hashlib
import json
import logging
import os
import re
import secrets
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from lockd.rules.access import OPEN, Access, Role
from lockd.rules.errors import Invalid, Rejection
from lockd.rules.text import identifiers, notes

log = logging.getLogger(__name__)

_RECHECK_SECONDS = 0.5


class Unauthenticated(Rejection):
    pass


class Key(NamedTuple):
    label: str
    role: str
    prefixes: list[str]
    # Keys are 256 random bits, so a slow hash would add nothing.
    sha256: str

    @property
    def id(self) -> str:
        return self.sha256[:8]

    def access(self) -> Access:
        if not (isinstance(self.prefixes, list) and isinstance(self.sha256, str)):
            raise ValueError
        identifiers.identifier("label", self.label)
        prefixes = tuple(identifiers.identifier("prefix", prefix)[1] for prefix in self.prefixes)
        return Access(self.label, Role[self.role.upper()], prefixes)


class _Line(NamedTuple):
    text: str
    key: Key | None = None
    is_broken: bool = False


def read(path: Path) -> list[Key]:
    return [line.key for line in _sound_lines(path) if line.key]


def _lines(path: Path) -> list[_Line]:
    try:
        return list(map(_parsed, path.read_text(encoding="utf-8-sig", errors="surrogateescape").splitlines()))
    except OSError as error:
        raise Invalid(f"cannot read the keys in {path}: {error.strerror}") from None


def _parsed(line: str) -> _Line:
    if not line.strip() or line.lstrip().startswith("#"):
        return _Line(line)
    try:
        key = Key(**json.loads(line))
        key.access()
    except (ValueError, TypeError, KeyError, AttributeError, RecursionError, Invalid):
        return _Line(line, is_broken=True)
    return _Line(line, key)


def _complaint(path: Path, lines: Sequence[_Line]) -> str | None:
    for number, line in enumerate(lines, 1):
        if line.is_broken:
            return f"line {number} of {path} is not a key as `lockd keys add` writes them"
    return None


def _sound_lines(path: Path) -> list[_Line]:
    if complaint := _complaint(path, lines := _lines(path)):
        raise Invalid(complaint)
    return lines


def add(path: Path, label: str, role: str, prefixes: Sequence[str]) -> str:
    """Store a new key's hash, and return the key."""
    label = label.strip()
    if not re.fullmatch(r"[\w.@-]{1,64}", label):
        raise Invalid("a label is up to 64 letters, digits and . _ @ -")
    secret = "lockd_" + secrets.token_urlsafe(32)
    key = Key(
        label, role, [identifiers.identifier("prefix", prefix)[0] for prefix in prefixes], _digest(secret)
    )
    with _editing(path) as lines:
        lines.append(_Line(json.dumps(key._asdict())))
    return secret


def remove(path: Path, label_or_id: str) -> int:
    with _editing(path) as lines:
        kept = [
            each for each in lines if not each.key or label_or_id.strip() not in (each.key.label, each.key.id)
        ]
        if not (removed := len(lines) - len(kept)):
            raise Invalid(f"{path} has no key with the label or id {label_or_id}")
        lines[:] = kept
    return removed


@contextmanager
def _editing(path: Path) -> Iterator[list[_Line]]:
    path = path.resolve()
    try:
        # The folder is locked, since the file itself is replaced.
        folder = os.open(path.parent, os.O_RDONLY)
        try:
            fcntl.flock(folder, fcntl.LOCK_EX)
            lines = _sound_lines(path) if path.exists() else []
            yield lines
            _replace(path, "".join(f"{line.text}\n" for line in lines))
        finally:
            os.close(folder)
    except OSError as error:
        raise Invalid(f"cannot write {path}: {error.strerror}") from None


def _replace(path: Path, content: str) -> None:
    """Replace the file in one step, so that a server never reads half of it."""
    draft = path.with_name(f".{path.name}.new")
    with open(draft, "wb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        if path.exists():
            # An edit with sudo must not leave a file that the server cannot read.
            old = path.stat()
            os.fchown(file.fileno(), old.st_uid, old.st_gid)
            os.fchmod(file.fileno(), old.st_mode)
        file.write(content.encode(errors="surrogateescape"))
        file.flush()
        os.fsync(file.fileno())
    draft.replace(path)


def _digest(secret: str) -> str:
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


def bearer(authorization: str | None) -> str | None:
    scheme, _, secret = (authorization or "").strip().partition(" ")
    return secret.strip() if scheme.lower() == "bearer" else None


class Gate:
    """Turns a presented key into what it allows. It follows changes to the file."""

    def __init__(self, path: Path | None) -> None:
        self._path = path
        self._version = self._stamp()
        self._checked_at = time.monotonic()
        self._known = {key.sha256: key.access() for key in read(path)} if path else {}
        self._last_complaint: str | None = None

    @property
    def has_keys(self) -> bool:
        return self._path is not None

    def identify(self, secret: str | None) -> Access:
        if self._path is None:
            return OPEN
        if not secret:
            raise Unauthenticated("this lockd needs an API key. Set LOCKD_API_KEY or LOCKD_API_KEY_FILE")
        digest = _digest(secret)
        if digest not in self._known or time.monotonic() - self._checked_at > _RECHECK_SECONDS:
            self._reload(self._path)
        if digest not in self._known:
            raise Unauthenticated("lockd does not know this API key")
        return self._known[digest]

    def _stamp(self) -> tuple[int, ...] | None:
        try:
            status = self._path.stat() if self._path else None
        except OSError:
            return None
        return status and (status.st_ino, status.st_size, status.st_ctime_ns)

    def _reload(self, path: Path) -> None:
        self._checked_at = time.monotonic()
        if (version := self._stamp()) == self._version:
            return
        try:
            lines = _lines(path)
        except Invalid as error:
            complaint: str | None = f"{error}; the keys from before still apply"
        else:
            self._known, self._version = _in_force(lines, self._known), version
            log.info("reloaded %s: %s", path, notes.plural(len(self._known), "key"))
            complaint = _complaint(path, lines)
        if complaint and complaint != self._last_complaint:
            log.error("%s", complaint)
        self._last_complaint = complaint


def _in_force(lines: Sequence[_Line], before: dict[str, Access]) -> dict[str, Access]:
    """Return the keys that apply after the file was edited, perhaps badly.

    A key whose line is now broken goes on working, so that a typo cuts off no running load. A key that was
    removed in the same edit is still revoked.
    """
    sound = {line.key.sha256: line.key.access() for line in lines if line.key}
    slips = "".join(line.text for line in lines if line.is_broken and line.text.lstrip().startswith("{"))
    is_wrecked = not sound and any(line.is_broken for line in lines)
    whole = "".join(line.text for line in lines)
    kept = {
        digest: access
        for digest, access in before.items()
        if digest in slips or (is_wrecked and digest not in whole)
    }
    return kept | sound
