"""Time series: from a table's rows to a regular grid of steps, and from there to windows."""
