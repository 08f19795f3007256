"""Four model-written system prompts, with logs and with rules that code can check."""
