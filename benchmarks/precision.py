"""Benchmarks test in the search's precision: bfloat16 where it is fast, and otherwise float32."""

from promptshear.models.local.model import default_precisions

PRECISION, _ = default_precisions()
