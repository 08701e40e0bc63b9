"""Many runs at once: a batch from a file, and workers on many machines through Temporal."""
