"""A result's schema and statistics."""
