"""Bytes to text, as people's editors and spreadsheets save it."""


def decode(content: bytes) -> str:
    """Follow a byte-order mark; else take UTF-8, then Windows-1252. Lines end in a line feed."""
    from bs4 import UnicodeDammit

    # On empty input it would log a complaint.
    text = UnicodeDammit(content or b"\n", user_encodings=["utf-8", "windows-1252"]).unicode_markup
    return (text or "").replace("\r\n", "\n").replace("\r", "\n")
