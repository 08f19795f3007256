"""Use a prompt: predict, evaluate, explain."""
