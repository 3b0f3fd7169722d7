"""Generated tasks, which need no download."""
