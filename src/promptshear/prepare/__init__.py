"""Turn a request into one immutable job."""
