"""Learning a domain: the training step, the job around it, and the gate that decides whether it serves."""
