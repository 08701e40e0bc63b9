"""The embedded model: llama.cpp on this computer, with no key and no account."""
