"""Immutable prompts and their edits."""
