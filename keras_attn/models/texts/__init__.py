"""What the models that read one text share."""
