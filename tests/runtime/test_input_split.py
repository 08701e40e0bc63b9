"""The input tokens of requests that are not a run's own moves."""

from gofer import Agent, AIMessage, ScriptedModel, Usage
from gofer.observe.tokens import split_input


def test_summaries_and_a_tools_own_requests_are_parts_of_their_own():
    def title() -> str:
        """Write a title."""
        return ScriptedModel([AIMessage("Tides", usage=Usage(70, 1))]).invoke("Name it.").content

    def reply(request):
        if not request.tools:
            return AIMessage("Notes.", usage=Usage(900, 1))
        return ScriptedModel.call("title") if request.messages[-1].content == "And?" else "Yes."

    agent = Agent(ScriptedModel(reply, context_window=3000), [title])
    for question in ["word " * 700, "more " * 700, "And?"]:
        result = agent.run(question, conversation="c")
    split = split_input(agent.store.events(result.run_id))
    assert (split["summaries"], split["inside tools"]) == (900, 70)
    assert sum(split.values()) == result.usage.input_tokens
