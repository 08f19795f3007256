"""The run folder, its store and their migrations."""
