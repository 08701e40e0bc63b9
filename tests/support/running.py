import asyncio

import pytest


@pytest.fixture(params=["sync", "async"])
def run(request):
    """`run(agent, question)`, once through each driver."""
    if request.param == "sync":
        return lambda agent, *args, **options: agent.run(*args, **options)
    return lambda agent, *args, **options: asyncio.run(agent.arun(*args, **options))


def results(result):
    return [observation for _, observation in result.steps]


def last_text(request):
    return request.messages[-1].content
