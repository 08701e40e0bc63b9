"""What needs LangChain itself. It loads only once a program has handed in one of its objects."""
