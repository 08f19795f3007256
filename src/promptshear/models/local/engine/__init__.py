"""Run a stock model over a prefix tree."""
