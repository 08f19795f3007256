"""Metrics for generated text."""
