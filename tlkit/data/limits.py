"""What tlkit refuses to read. Each limit is far above real use, and is met before memory runs short."""

from tlkit.errors import TlkitError

RECORD_CHARACTERS = 20_000_000  # of a line, a cell, a paragraph or a JSON object
JSON_DEPTH = 100
WORKBOOK_BYTES = 1_000_000_000  # unpacked
CLASSES = 10_000
CHOICES = 1_000  # of one row


def record_too_long(where: str) -> TlkitError:
    return TlkitError(
        f"{where}: one record is longer than the limit of {RECORD_CHARACTERS:,} characters. "
        "Check --format, or divide the text."
    )
