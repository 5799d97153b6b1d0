"""Everything with tensors. Knows nothing of HTTP."""
