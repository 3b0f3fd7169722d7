"""The most that is accepted. Each is checked before the memory for it is asked for.

A program that has the memory may raise one: `ka.limits.FILE_BYTES = 10**10`.
"""

FILE_BYTES = 2_000_000_000
"""Of one file, once it is unpacked."""

LINE_CHARACTERS = 1_000_000
"""Of a line, in a file that has an example on each, and of a table's cell."""

SOURCE_TOKENS = 4096
"""Of one text to translate. The work grows with the square of its length."""

IMAGE_PIXELS = 250_000_000
"""Of one image. The largest cameras in phones give 200 million."""

MAP_CELLS = 250_000
"""Of a map, as in 500x500."""

MAP_NUMBERS = 250_000_000
"""Of a map's codebook: its cells times the data's columns."""
