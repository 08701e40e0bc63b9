"""Classic's `|` and `invoke`, which every model has, and the bridge to LangChain's objects."""
