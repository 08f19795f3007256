"""The model names one of a few classes."""
