"""A local model's work, spread over Ray actors."""
