"""The client that the command line is built on."""
