"""Models: hosted, embedded and scripted."""
