"""Rows: reading, checking, splitting and writing them."""
