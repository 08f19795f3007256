"""The model generates a reply, and a metric scores it."""
