"""What people touch: the HTTP server and the command line."""
