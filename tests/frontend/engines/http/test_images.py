import asyncio
import base64
import json
import struct
from urllib.parse import quote

import pytest

from llm_operator.api.frontend import Ports
from llm_operator.frontend.engines.http.pixels import MAX_PIXELS, PixelBudget, count_pixels
from llm_operator.frontend.images import MAX_IMAGE_MIB, MAX_IMAGES
from llm_operator.frontend.prompting.generation import GenerationBuilder
from llm_operator.frontend.prompting.tokenizer import load_vocabulary
from llm_operator.openai_api.errors import ApiError
from llm_operator.openai_api.requests import ChatRequest, parse
from tests.frontend.engines.http.built import builder_for, sent
from tests.frontend.harness import IMAGE_TEMPLATE, IMAGES, PNG, data_url, image
from tests.support.generations import build
from tests.support.replica import frontend_config
from tests.support.tokenizer_files import PLAIN_TEMPLATE, write_tokenizer

JPEG = IMAGES["jpeg"]
PARTS_ONLY = (
    "{% for message in messages %}{% for part in message.content %}"
    "{{ '<image>' if part.type == 'image' else part.text }}{% endfor %}{% endfor %}"
)


@pytest.fixture
def ask(tmp_path):
    def ask(*contents, template=IMAGE_TEMPLATE, takes_images=True):
        """Gives the contents that the server gets."""
        write_tokenizer(tmp_path, "unused", chat_template={"chat_template": template})
        messages = [{"role": "user", "content": content} for content in contents]
        body = sent(builder_for(tmp_path, takes_images=takes_images), messages=messages)
        return [message["content"] for message in body["messages"]]

    return ask


def checked(kind, file):
    return {
        "type": "image_url",
        "image_url": {"url": f"data:image/{kind};base64,{base64.b64encode(file).decode()}"},
    }


@pytest.mark.parametrize("template", [IMAGE_TEMPLATE, PARTS_ONLY])
def test_images_keep_their_order_and_their_places_in_the_text(ask, template):
    text = {"type": "text", "text": "a"}
    contents = ask([image(data_url(PNG)), text], "b", [image(data_url(JPEG))], template=template)
    assert contents == [[checked("png", PNG), text], "b", [checked("jpeg", JPEG)]]


@pytest.mark.parametrize("name", IMAGES)
@pytest.mark.parametrize(
    "encode",
    [
        lambda file: base64.encodebytes(file).decode(),
        lambda file: base64.urlsafe_b64encode(file).decode().rstrip("="),
        lambda file: quote(base64.b64encode(file), safe=""),
    ],
)
def test_a_file_is_known_by_its_bytes_however_it_was_encoded(ask, name, encode):
    kind, file = name.split()[-1], IMAGES[name]
    assert ask([image(f"DATA:application/octet-stream;base64,{encode(file)}")]) == [[checked(kind, file)]]


@pytest.mark.parametrize(
    ("url", "options", "words"),
    [
        ("https://example.com/cat.png", {}, "fetches no URL"),
        ("cat.png", {}, "fetches no URL"),
        ("data:image/png,abc", {}, "base64"),
        ("data:image/png;base64,é!", {}, "not valid base64"),
        (data_url(b"<svg/>"), {}, "no PNG, JPEG, WebP or GIF"),
        (data_url(PNG[:20]), {}, "header is damaged"),
        (data_url(b""), {}, "no PNG, JPEG, WebP or GIF"),
        (data_url(PNG), {"takes_images": False}, "this model takes no images"),
        (data_url(PNG), {"template": PLAIN_TEMPLATE}, "no place for images"),
        (data_url(PNG), {"template": "{{ messages[0].content[-1].text }}"}, "no place for images"),
    ],
)
def test_a_refusal_names_the_image(ask, url, options, words):
    with pytest.raises(ApiError, match=words) as refusal:
        ask("a", [image(url)], **options)
    assert (refusal.value.status, refusal.value.param) == (400, "messages[1].content[0].image_url")


def test_count_and_bytes_are_limited(ask):
    assert len(ask([image(data_url(PNG))] * MAX_IMAGES)[0]) == MAX_IMAGES
    with pytest.raises(ApiError, match="9 images, over the limit of 8"):
        ask([image(data_url(PNG))] * (MAX_IMAGES + 1))
    with pytest.raises(ApiError, match="over the limit of 12 MiB in all"):
        ask([image(data_url(PNG + bytes(MAX_IMAGE_MIB << 19)))] * 2)


@pytest.mark.parametrize("name", IMAGES)
def test_pixels_are_read_from_the_header_and_never_wrongly_from_a_cut_one(name):
    kind, file = name.split()[-1], IMAGES[name]
    assert count_pixels(kind, file) == 210
    assert {count_pixels(kind, file[:length]) for length in range(len(file))} == {None, 210}


def test_a_small_file_of_many_pixels_is_refused_even_behind_a_small_header(ask):
    header = PNG[8:16] + struct.pack(">II", 10_000, 6_000) + PNG[24:33]
    large = image(data_url(PNG[:33] + header + PNG[33:]))
    assert len(ask([large])) == 1
    with pytest.raises(ApiError, match="120,000,000 pixels, over the limit of 100,000,000 in all"):
        ask([large, large])
    frame = IMAGES["gif"].replace(b",\0\0\0\0\x1e\0\x07\0", b",\0\0\0\0\xff\xff\xff\xff")
    assert count_pixels("gif", frame) == 65535**2


async def test_large_images_wait_for_each_other_and_text_for_none():
    budget, entered = PixelBudget(), []

    async def decode(pixels):
        async with budget.hold(pixels):
            entered.append(pixels)

    async with budget.hold(MAX_PIXELS - 1):
        tasks = [asyncio.create_task(decode(pixels)) for pixels in (2, 1, 0)]
        await tasks[-1]
        assert entered == [0]
    await asyncio.gather(*tasks)
    assert entered == [0, 2, 1]


def test_a_backend_without_images_refuses_them(tmp_path):
    config = frontend_config("unused", Ports(), takes_images=True)
    builder = GenerationBuilder(
        config, load_vocabulary(write_tokenizer(tmp_path, IMAGE_TEMPLATE)), ("images",)
    )
    body = {"model": "chat", "messages": [{"role": "user", "content": [image(data_url(PNG))]}]}
    with pytest.raises(ApiError, match=r"content\[0\].image_url: the cpu backend takes no images"):
        build(builder, parse(json.dumps(body).encode(), ChatRequest))
