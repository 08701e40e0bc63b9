import pytest

from gofer import (
    AIMessage,
    ChatPromptTemplate,
    HumanMessage,
    MessagesPlaceholder,
    PromptTemplate,
    ScriptedModel,
    SystemMessage,
)


def test_values_are_never_formatted_again():
    prompt = PromptTemplate.from_template('{{"q": {question}}} {day}')
    assert prompt.input_variables == ["day", "question"]
    partial = prompt.partial(day=lambda: "{today}")
    assert partial.input_variables == ["question"]
    assert partial.format(question="{day}") == '{"q": {day}} {today}'


def test_a_chat_prompt_takes_messages_pairs_and_placeholders():
    prompt = ChatPromptTemplate.from_messages(
        [
            SystemMessage(content="Keep {this}."),
            MessagesPlaceholder(variable_name="history"),
            ("placeholder", "{extra}"),
            ("user", "{input}"),
        ]
    )
    assert prompt.input_variables == ["history", "input"]
    assert prompt.format_messages(history=[("human", "{a}"), AIMessage("b")], input="你好") == [
        SystemMessage("Keep {this}."),
        HumanMessage("{a}"),
        AIMessage("b"),
        HumanMessage("你好"),
    ]


def test_a_pipe_joins_dicts_prompts_models_and_functions():
    model = ScriptedModel(lambda request: request.messages[0].content)
    pipe = {"word": str.upper} | ChatPromptTemplate.from_template("Say {word}") | model
    assert "".join(chunk.content for chunk in pipe.stream("hi")) == "Say HI"
    assert (pipe | (lambda message: message.content)).invoke("hi") == "Say HI"


@pytest.mark.parametrize("template", ["{", "{}", "{a.__class__}", '{"a": 1}', "{missing}"])
def test_a_stray_brace_or_missing_value_is_explained(template):
    with pytest.raises((KeyError, ValueError), match="write it twice"):
        PromptTemplate.from_template(template).format(a=1)


def test_a_placeholder_needs_a_list():
    with pytest.raises(ValueError, match="list of messages"):
        ChatPromptTemplate([MessagesPlaceholder("history")]).invoke({"history": "text"})
