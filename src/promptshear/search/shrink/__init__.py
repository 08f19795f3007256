"""Shorten a prompt with no labels: cut only what its behaviour is shown not to need."""
