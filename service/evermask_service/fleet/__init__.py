"""Fronts and workers in separate processes, joined by Redis. docs/fleet.md has the design."""
