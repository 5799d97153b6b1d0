"""The frozen SAM and its tuned forward pass."""
