"""A ReAct agent that prices fruit.

python examples/react_fruit.py                     # the embedded model, with no key
python examples/react_fruit.py openai:gpt-4o-mini  # needs OPENAI_API_KEY
"""

import sys

from fruit import fruit_price

from gofer import AgentExecutor, PromptTemplate, calculator, create_react_agent

PROMPT = """Answer the question. These tools can help:

{tools}

Write in this form:

Thought: what to do next
Action: one of [{tool_names}]
Action Input: what to give the tool
Observation: what the tool gave back
... (as many rounds as it takes)
Final Answer: the answer

Question: {input}
Thought:{agent_scratchpad}"""

model = sys.argv[1] if len(sys.argv) > 1 else "local"
tools = [fruit_price, calculator]
agent = create_react_agent(model, tools, PromptTemplate.from_template(PROMPT))
executor = AgentExecutor(agent=agent, tools=tools, verbose=True)

question = "What is the total price of 3 kg of apple and 2 kg of banana?"
print(executor.invoke({"input": question})["output"])
