"""A small runtime for LLM agents that finish."""
