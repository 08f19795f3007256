"""The one loop: evaluator, budget, store, selection and statistics."""
