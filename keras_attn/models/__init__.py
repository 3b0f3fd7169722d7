"""Models, with one folder for each family."""
