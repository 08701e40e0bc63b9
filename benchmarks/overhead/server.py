"""A scripted Chat Completions server on loopback. It prints its port, and ends when stdin closes.

A question holds its own script, such as `[steps=10 size=1000 latency=50]`. The server asks for that
many calls of `lookup`, one a reply, and then answers with how many whole results it was sent.
"""

import asyncio
import json
import re
import sys
from contextlib import closing, suppress

SCRIPT = re.compile(rb"\[steps=(\d+) size=(\d+) latency=(\d+)\]")
RESULT = re.compile(rb"value-of-k(\d+) x*")
USAGE = {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110}
ENVELOPE = {"id": "chatcmpl-1", "created": 1700000000, "model": "gpt-4o-mini"}


def call(number, name, **arguments):
    function = {"name": name, "arguments": json.dumps(arguments)}
    made = {"id": f"call_{number}", "type": "function", "function": function}
    return {"role": "assistant", "content": None, "tool_calls": [made]}


def next_message(body, steps, size):
    results = {int(found[1]): len(found[0]) for found in RESULT.finditer(body)}
    if (step := max(results, default=0)) < steps:
        return call(step + 1, "lookup", key=f"k{step + 1}", size=size)
    answer = f"ANSWER {sum(length == size for length in results.values())}"
    if b'"final_answer"' in body:  # smolagents answers through a tool
        return call(0, "final_answer", answer=answer)
    return {"role": "assistant", "content": answer}


def deltas(message):
    """The message as an opening and three pieces."""

    def thirds(text):
        return [text[len(text) * n // 3 : len(text) * (n + 1) // 3] for n in range(3)]

    if message["content"]:
        return [{**message, "content": ""}, *({"content": p} for p in thirds(message["content"]))]
    [made] = message["tool_calls"]
    parts = [{**made, "function": {**made["function"], "arguments": ""}}]
    parts += ({"function": {"arguments": p}} for p in thirds(made["function"]["arguments"]))
    first, *rest = ({"tool_calls": [{"index": 0, **part}]} for part in parts)
    return [{**message, **first}, *rest]


def response(message, stream):
    ending = {"index": 0, "finish_reason": "stop" if message["content"] else "tool_calls"}
    head = b"HTTP/1.1 200 OK\r\nContent-Type: %s\r\n%s\r\n\r\n"
    if not stream:
        reply = {"object": "chat.completion", "choices": [{**ending, "message": message}]}
        body = json.dumps({**ENVELOPE, **reply, "usage": USAGE}).encode()
        return head % (b"application/json", b"Content-Length: %d" % len(body)) + body
    chunks = [{"choices": [{"index": 0, "delta": delta}]} for delta in deltas(message)]
    chunks += {"choices": [{**ending, "delta": {}}]}, {"choices": [], "usage": USAGE}
    events = [json.dumps({**ENVELOPE, "object": "chat.completion.chunk", **c}) for c in chunks]
    lines = [f"data: {event}\n\n".encode() for event in [*events, "[DONE]"]]
    body = b"".join(b"%x\r\n%s\r\n" % (len(line), line) for line in [*lines, b""])
    return head % (b"text/event-stream", b"Transfer-Encoding: chunked") + body


async def serve(reader, writer):
    with closing(writer), suppress(EOFError, ConnectionError, asyncio.CancelledError):
        while True:
            head = await reader.readuntil(b"\r\n\r\n")
            body = await reader.readexactly(int(re.search(rb"(?i)content-length: *(\d+)", head)[1]))
            steps, size, latency = map(int, SCRIPT.search(body).groups())
            await asyncio.sleep(latency / 1000)
            stream = re.search(rb'"stream": ?true', body)
            writer.write(response(next_message(body, steps, size), stream))


async def main():
    server = await asyncio.start_server(serve, "127.0.0.1", 0, backlog=4096)
    print(server.sockets[0].getsockname()[1], flush=True)
    await asyncio.to_thread(sys.stdin.read)


if __name__ == "__main__":
    asyncio.run(main())
