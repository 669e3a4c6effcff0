"""Encodings as people type them."""

import codecs

import webencodings


def parse_encoding(typed: str) -> webencodings.Encoding:
    if known := webencodings.lookup(typed):
        return known
    name = typed.strip()
    try:
        # Python has codecs, such as zip, that are not for text.
        "a".encode(name)
    except (LookupError, ValueError):
        hint = "For MS1252 or WE8MSWIN1252, type cp1252"
        raise ValueError(f"{typed!r} is not an encoding, such as cp949 or utf-16le. {hint}") from None
    return webencodings.Encoding(typed, codecs.lookup(name))
