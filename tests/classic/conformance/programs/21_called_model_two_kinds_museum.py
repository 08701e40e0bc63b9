"""One name holds a completion model, which is called, and elsewhere a chat model."""

from langchain.agents import Tool, initialize_agent
from langchain.chains import LLMChain
from langchain.prompts import PromptTemplate
from langchain_openai import ChatOpenAI, OpenAI


def caption(exhibit):
    model = OpenAI()
    return model(f"Write a caption for {exhibit}.")


def guide(question):
    model = ChatOpenAI(model="gpt-4o-mini")
    rooms = Tool(
        "Rooms", lambda exhibit: f"{exhibit} is in room 14", "Finds the room of an exhibit."
    )
    found = initialize_agent([rooms], model).run(question)
    return LLMChain(llm=model, prompt=PromptTemplate.from_template("Make a sign of: {text}")).run(
        found
    )


print("caption:", caption("the brass astrolabe"))
print("sign:", guide("Where is the astrolabe?"))
