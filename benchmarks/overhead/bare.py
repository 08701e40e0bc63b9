"""The least that an agent can be: no validation, retries, limits or events, and tools inline."""

import json
from functools import cache

from workload import KEY, MODEL, SYSTEM, TOOLS

POOL = 200
HEADERS = {"Authorization": f"Bearer {KEY}", "Content-Type": "application/json"}
TYPES = {str: "string", int: "integer", float: "number", bool: "boolean", list[str]: "array"}


def on_urllib3(url):
    import urllib3

    pools = urllib3.PoolManager(headers=HEADERS, timeout=600)
    return lambda body: pools.request("POST", url, body=body).data


def on_aiohttp(url):
    import aiohttp

    session = aiohttp.ClientSession(headers=HEADERS, connector=aiohttp.TCPConnector(limit=0))

    async def post(body):
        async with session.post(url, data=body) as response:
            return await response.read()

    return post


def on_httpx2(url):
    import httpx2

    client = httpx2.Client(headers=HEADERS, timeout=600)
    return lambda body: client.post(url, content=body).content


def on_async_httpx2(url):
    import httpx2

    limits = httpx2.Limits(max_connections=POOL, max_keepalive_connections=POOL)
    client = httpx2.AsyncClient(headers=HEADERS, timeout=600, limits=limits)

    async def post(body):
        return (await client.post(url, content=body)).content

    return post


def describe(function):
    hints = function.__annotations__
    fields = {name: {"type": TYPES[hint]} for name, hint in hints.items() if name != "return"}
    parameters = {"type": "object", "properties": fields, "required": list(fields)}
    about = {"name": function.__name__, "description": function.__doc__, "parameters": parameters}
    return {"type": "function", "function": about}


class Chat:
    functions = {function.__name__: function for function in TOOLS}  # noqa: RUF012
    tools = tuple(map(describe, TOOLS))

    def __init__(self, question):
        self.messages = [
            {"role": "system", "content": SYSTEM},
            {"role": "user", "content": question},
        ]
        self.answer = None

    def request(self):
        return json.dumps({"model": MODEL, "messages": self.messages, "tools": self.tools}).encode()

    def take(self, reply):
        message = json.loads(reply)["choices"][0]["message"]
        self.messages.append(message)
        self.answer = message["content"]
        for call in message.get("tool_calls", ()):
            asked = call["function"]
            result = self.functions[asked["name"]](**json.loads(asked["arguments"]))
            self.messages.append({"role": "tool", "tool_call_id": call["id"], "content": result})


def loop(url, client, async_client):
    url += "/chat/completions"
    client, async_client = cache(client), cache(async_client)

    def run(question):
        chat = Chat(question)
        while chat.answer is None:
            chat.take(client(url)(chat.request()))
        return chat.answer

    async def arun(question):
        chat = Chat(question)
        while chat.answer is None:
            chat.take(await async_client(url)(chat.request()))
        return chat.answer

    return run, arun
