"""Planners: the inputs and past steps go in, actions or an answer come out."""
