"""When a certificate expires. Python's ssl tells that only of a peer's, and only once it has verified it."""

import base64
import re
from collections.abc import Iterator
from datetime import UTC, datetime

_FIRST = re.compile(rb"-----BEGIN [A-Z0-9 ]*CERTIFICATE-----(.*?)-----END", re.DOTALL)
_SEQUENCE, _TWO_DIGIT_YEAR = 0x30, 0x17


def expiry(chain: bytes) -> datetime:
    """Read the first certificate of a PEM chain that OpenSSL has accepted. See RFC 5280, section 4.1."""
    first = _FIRST.search(chain)
    assert first
    _, certificate = next(_elements(base64.b64decode(first[1])))
    _, signed = next(_elements(certificate))
    _algorithm, _issuer, validity, *_ = (content for tag, content in _elements(signed) if tag == _SEQUENCE)
    _, (tag, not_after) = _elements(validity)
    century = ""
    if tag == _TWO_DIGIT_YEAR:
        century = "19" if not_after >= b"50" else "20"
    return datetime.strptime(century + not_after.decode(), "%Y%m%d%H%M%S%z").astimezone(UTC)


def _elements(der: bytes) -> Iterator[tuple[int, bytes]]:
    while der:
        tag, length, start = der[0], der[1], 2
        if length & 0x80:
            start += length & 0x7F
            length = int.from_bytes(der[2:start])
        yield tag, der[start : start + length]
        der = der[start + length :]
