"""Bytes to text, as people's editors and spreadsheets save it."""

import codecs


def decode(content: bytes) -> str:
    """Follow a byte-order mark; else try UTF-8, then Windows-1252.

    Statistical detectors garble short Windows-1252 files, so none is used.
    """
    if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        text = content.decode("utf-16")
    else:
        try:
            text = content.decode("utf-8-sig")
        except UnicodeDecodeError:
            text = content.decode("cp1252")
    return text.replace("\r\n", "\n").replace("\r", "\n")
