"""Limits on the size of inputs. Each is checked before the memory is allocated.

A program that has the memory may raise one: `ka.limits.FILE_BYTES = 10**10`.
"""

__all__ = [
    "FILE_BYTES",
    "IMAGE_PIXELS",
    "LINE_CHARACTERS",
    "MAP_CELLS",
    "MAP_NUMBERS",
    "SOURCE_TOKENS",
]

FILE_BYTES = 2_000_000_000
"""The most bytes in one file, once it is unpacked."""

LINE_CHARACTERS = 1_000_000
"""The most characters in a line of a file that has an example on each, or in a table's cell."""

SOURCE_TOKENS = 4096
"""The most tokens in one text to translate. The work grows with the square of its length."""

IMAGE_PIXELS = 250_000_000
"""The most pixels in one image. The largest cameras in phones give 200 million."""

MAP_CELLS = 250_000
"""The most cells in a map, as in 500x500."""

MAP_NUMBERS = 250_000_000
"""The most numbers in a map's codebook: its cells times the data's columns."""
