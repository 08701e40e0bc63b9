"""LangChain's OpenAI models, with the ways to call them that LangChain 1.0 removed."""

from langchain_openai import AzureChatOpenAI, ChatOpenAI, OpenAI

import gofer.classic.langchain.older_calls  # noqa: F401

__all__ = ["AzureChatOpenAI", "ChatOpenAI", "OpenAI"]
