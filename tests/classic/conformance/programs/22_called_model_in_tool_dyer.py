"""A tool calls another vendor's model like a function, through an attribute."""

from langchain.agents import Tool, initialize_agent
from langchain_ollama import OllamaLLM


class Notebook:
    def __init__(self, reader):
        self.reader = reader

    def consult(self, colour):
        return self.reader(
            f"Notes: woad gives blue, weld gives yellow. Which plant gives {colour}?"
        )


model = OllamaLLM(model="qwen3")
notes = Tool("Notebook", Notebook(model).consult, "Says which plant gives a colour.")
print("dyer:", initialize_agent([notes], model).run("What do I grow to dye wool yellow?"))
