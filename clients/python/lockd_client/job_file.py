"""Reading a file of jobs, however an editor saved it. lockd checks what it says."""

import json
import re
import tomllib

from lockd_client.errors import InvalidInput
from lockd_shared.wire import LARGEST_REQUEST_BYTES

MOST_BYTES = LARGEST_REQUEST_BYTES // 2


def as_document(content: str | bytes) -> str:
    """Return the TOML as the JSON that lockd takes."""
    if len(content) > MOST_BYTES:
        raise InvalidInput(f"the file is larger than the limit of {MOST_BYTES >> 20} MiB. Split it by prefix")
    text = content if isinstance(content, str) else _decoded(content)
    try:
        tables = tomllib.loads(re.sub("\r\n?", "\n", text.removeprefix("\ufeff")))
    except (ValueError, RecursionError) as error:
        raise InvalidInput(f"the file is not valid TOML: {error}") from None
    return json.dumps(tables, default=str, ensure_ascii=False, separators=(",", ":"))


def _decoded(content: bytes) -> str:
    # It goes by a byte-order mark, or else by the NULs beside the first character.
    encoding = json.detect_encoding(content).removesuffix("-sig")
    try:
        return content.decode(encoding)
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise InvalidInput(f"line {line} of the file is not {encoding.upper()}. Save it as UTF-8") from None
