"""Prompt templates, and the `|` pipe that joins them to models."""
