"""One HTTP POST, blocking or async. The two share all but their IO.

Both yield the response's `Head` and then its body in pieces, until it ends or `is_over()`. They
raise `ModelError` for any fault, and never follow a redirect, since the key would go along.
"""
