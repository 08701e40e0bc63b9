"""Pictures that a server refuses."""

import io
import json
import os
import re
import sys
from base64 import b64decode

import pytest
from PIL import Image
from support.chat_server import call, error
from support.strict_servers import SERVERS

from gofer import Agent, File, ModelError

TOO_TALL = "messages.2.content.0.image: At least one of the image dimensions exceed max allowed size: 8000 pixels"  # noqa: E501
DAMAGED = File(b"\x89PNG\r\n\x1a\n" + b"damaged" * 20, "image/png", "damaged.png")


def picture(width, height, noisy=False):
    size = width, height
    image = (
        Image.frombytes("L", size, os.urandom(width * height)) if noisy else Image.new("L", size)
    )
    image.save(data := io.BytesIO(), "PNG")
    return File(data.getvalue(), "image/png", "shot.png")


def pictures_in(request):
    found = re.findall(r'(?:iVBORw0KGg|/9j/)[\w+/=]+(?=")', json.dumps(request))
    return list(map(b64decode, found))


def sizes_in(request):
    return [Image.open(io.BytesIO(data)).size for data in pictures_in(request)]


def looking(server, *pictures, **options):
    def look(number: int):
        """Take a screenshot."""
        return pictures[number]

    return Agent(server.model(**options), [look])


def refusing(is_refused, refusal, *script):
    replies = iter(script)
    return lambda request: refusal if is_refused(request) else next(replies)


def is_too_tall(request):
    return any(height > 8000 for _, height in sizes_in(request))


@pytest.mark.parametrize("wire", SERVERS)
def test_a_tall_picture_is_scaled_to_the_limit_from_then_on(chat_server, run, wire):
    script = [call("look", number=0), "Seen.", "Seen too."]
    answer = refusing(is_too_tall, error(400, TOO_TALL), *script)
    server = chat_server(answer, repeat=True, kind=SERVERS[wire])
    agent = looking(server, picture(100, 10_000), wire=wire)
    assert run(agent, "Look.").output == "Seen."
    assert run(agent, "And this?", files=[picture(50, 16_000)]).output == "Seen too."
    assert list(map(sizes_in, server.requests)) == [[], [(100, 10_000)], [(80, 8000)], [(25, 8000)]]
    assert b"100x10000 pixels, shown at 80x8000" in server.bodies[2]


@pytest.mark.parametrize(
    "refusal",
    [
        error(400, "image exceeds 5 MB maximum: 7680000 bytes > 5242880 bytes"),
        error(413, "Request Entity Too Large"),
        error(400, "API 调用参数有误，请检查文档。"),
    ],
)
def test_a_heavy_photo_in_the_question_is_made_lighter(chat_server, refusal):
    answer = refusing(lambda request: len(pictures_in(request)[0]) > 4e6, refusal, "Noise.")
    server = chat_server(answer, repeat=True)
    photo = picture(2400, 2400, noisy=True)
    assert Agent(server.model()).run("What is it?", files=[photo]).output == "Noise."


def test_without_pillow_a_tools_picture_becomes_a_note(chat_server, monkeypatch):
    tall = picture(100, 10_000)
    monkeypatch.setitem(sys.modules, "PIL", None)
    answer = refusing(pictures_in, error(400, TOO_TALL), call("look", number=0), "Unseen.")
    server = chat_server(answer, repeat=True)
    assert looking(server, tall).run("Look.").output == "Unseen."
    assert b"shot.png (image/png) is left out" in server.bodies[-1]
    with pytest.raises(ModelError, match=r"8000 pixels.*'documents' extra"):
        looking(server).run("And this?", files=[tall])


@pytest.mark.parametrize(
    "refusal",
    [
        error(400, "Too many images in request. Max is 3."),
        error(400, "At most 3 image(s) may be provided in one request."),
        error(400, "Too much media: 0 document pages + 4 images > 3"),
        error(400, "request contains 4 images, exceeding the maximum of 3 allowed per request"),
        error(500, "too many images in the message, max allowed is 3"),
    ],
)
def test_the_oldest_of_too_many_pictures_go_but_not_the_questions(chat_server, refusal):
    script = [*(call("look", number=n) for n in range(5)), "Seen."]
    answer = refusing(lambda request: len(pictures_in(request)) > 3, refusal, *script)
    server = chat_server(answer, repeat=True)
    agent = looking(server, *(picture(20, 20 + n) for n in range(5)))
    assert agent.run("Find this.", files=[picture(9, 9)]).output == "Seen."
    assert sizes_in(server.requests[-1]) == [(9, 9), (20, 23), (20, 24)]
    assert server.bodies[-1].count(b"is left out") == 3 and len(server.requests) == 7


def test_a_damaged_picture_spoils_neither_later_turns_nor_later_pictures(chat_server):
    script = ["Hello.", call("look", number=0), "Seen."]
    refusal = error(400, "Could not process image")
    answer = refusing(lambda request: DAMAGED.data in pictures_in(request), refusal, *script)
    server = chat_server(answer, repeat=True)
    agent = looking(server, picture(20, 20))
    with pytest.raises(ModelError, match="Could not process image"):
        agent.run("What is it?", files=[DAMAGED], conversation="c")
    assert agent.run("Never mind.", conversation="c").output == "Hello."
    assert agent.run("Look.", conversation="c").output == "Seen."
    assert sizes_in(server.requests[-1]) == [(20, 20)]


@pytest.mark.parametrize(
    "refusal",
    [
        error(500, "this model is missing data required for image input"),
        error(500, "Failed to load image or audio file"),
        error(403, "The image is against our policy."),
    ],
)
def test_a_tools_picture_may_be_refused_with_any_status(chat_server, refusal):
    answer = refusing(pictures_in, refusal, call("look", number=0), "Unseen.")
    assert looking(chat_server(answer, repeat=True), picture(9, 9)).run("Look.").output == "Unseen."
