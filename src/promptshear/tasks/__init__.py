"""Turn a model's answers into row scores."""
