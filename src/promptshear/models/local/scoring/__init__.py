"""Read label scores, hidden states and saliency from a forward pass."""
