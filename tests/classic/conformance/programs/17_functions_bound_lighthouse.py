"""A hand-made pipe that binds functions to a model, which a chain also uses."""

from langchain.agents import AgentExecutor, tool
from langchain.agents.format_scratchpad import format_to_openai_function_messages
from langchain.agents.output_parsers import OpenAIFunctionsAgentOutputParser
from langchain.chains import LLMChain
from langchain_core.prompts import ChatPromptTemplate, PromptTemplate
from langchain_openai import ChatOpenAI


@tool
def flash_period(light: str) -> str:
    """Give the seconds between two flashes of a lighthouse."""
    return f"{light} flashes every 17 seconds"


model = ChatOpenAI(model="gpt-4o-mini")
prompt = ChatPromptTemplate.from_messages(
    [("system", "You advise skippers."), ("user", "{input}"), ("placeholder", "{agent_scratchpad}")]
)
steps = {
    "input": lambda given: given["input"],
    "agent_scratchpad": lambda given: format_to_openai_function_messages(
        given["intermediate_steps"]
    ),
}
pipe = steps | prompt | model.bind_functions([flash_period]) | OpenAIFunctionsAgentOutputParser()

answer = AgentExecutor(agent=pipe, tools=[flash_period]).invoke(
    {"input": "Time Gull Point for me."}
)
print("answer:", answer["output"])

for_the_log = LLMChain(
    llm=model, prompt=PromptTemplate.from_template("Shorten for the log: {text}")
)
print("log:", for_the_log.invoke({"text": answer["output"]})["text"])
