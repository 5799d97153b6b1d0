"""Domain modules, and the choice between them (SAMCL, section 4)."""
