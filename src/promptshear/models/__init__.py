"""Back ends that answer batches of queries."""
