"""From files to bytes, text, cells and pixels."""
