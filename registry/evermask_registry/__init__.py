"""The module file format, numbered versions and their storage. Never imports torch."""
