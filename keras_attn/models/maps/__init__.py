"""What the models that are made of prototypes share."""
