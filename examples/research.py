"""Answer a question from the web: researchers work side by side, and every source is checked.

python examples/research.py deepseek:deepseek-flash "Can Docker be used in production?"
"""

import sys

from gofer import Agent, CheckSources, WebToolkit

model = sys.argv[1]
question = sys.argv[2] if sys.argv[2:] else "Can Docker be used in production?"

researcher = Agent(
    model,
    [WebToolkit()],
    name="researcher",
    description="Researches one question on the web, and reports with quotations and links.",
    instructions=(
        "Search, and read the two or three best pages. Report what they say in a few lines. "
        "Back each point with a short, exact quotation and the link to its page."
    ),
    hooks=[CheckSources()],  # it has the pages at hand, so it can best mend its own mistakes
    max_iterations=12,
)
lead = Agent(
    model,
    [researcher],
    instructions=(
        "Split the question into two to four parts, and give them all to researchers in one reply. "
        "Then answer it: the conclusion first, and then the evidence, with quotations and links."
    ),
    hooks=[CheckSources()],
    max_total_tokens=500_000,
)

result = lead.run(question)
print(result.text)
print(result.usage, file=sys.stderr)
