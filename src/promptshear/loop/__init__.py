"""Search, select and test, within a budget."""
