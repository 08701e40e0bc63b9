"""The `gofer` command."""
