"""Scoring a server on labelled pictures, through its client. Needs no torch."""
