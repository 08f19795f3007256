"""Show a finished run."""
