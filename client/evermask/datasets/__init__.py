"""Labelled pictures as users keep them, in a folder or a zip. docs/datasets.md lists the layouts."""
