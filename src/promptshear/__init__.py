"""Shorter, more accurate prompts, with held-out evidence."""
