"""Generate replies."""
