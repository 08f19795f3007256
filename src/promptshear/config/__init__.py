"""What a user asks for: options, budgets and callbacks."""
