import base64
import json
from urllib.parse import quote

import pytest

from llm_operator.api.frontend import Ports
from llm_operator.frontend.images import MAX_IMAGE_MIB, MAX_IMAGES
from llm_operator.frontend.output.detokenizer import OutputDecoder
from llm_operator.frontend.prompting.generation import GenerationBuilder
from llm_operator.frontend.prompting.tokenizer import load_vocabulary
from llm_operator.openai_api.errors import ApiError
from llm_operator.openai_api.requests import ChatRequest, parse
from llm_operator.runtimes.codec import Delta, Generation, Sampling
from tests.frontend.harness import IMAGE_TEMPLATE, PNG, data_url, image
from tests.support.generations import build
from tests.support.replica import frontend_config
from tests.support.tokenizer_files import PLAIN_TEMPLATE, write_tokenizer

JPEG = b"\xff\xd8\xff\xe0\xfb\xff\xbf"
PARTS_ONLY = (
    "{% for message in messages %}{% for part in message.content %}"
    "{{ '<image>' if part.type == 'image' else part.text }}{% endfor %}{% endfor %}"
)


@pytest.fixture
def ask(tmp_path):
    def ask(*contents, template=IMAGE_TEMPLATE, takes_images=True, lacking=()):
        write_tokenizer(tmp_path, "unused", chat_template={"chat_template": template})
        config = frontend_config("unused", Ports(), takes_images=takes_images)
        body = {"model": "chat", "messages": [{"role": "user", "content": content} for content in contents]}
        request = parse(json.dumps(body).encode(), ChatRequest)
        return build(GenerationBuilder(config, load_vocabulary(tmp_path), lacking), request)

    return ask


@pytest.mark.parametrize("template", [IMAGE_TEMPLATE, PARTS_ONLY])
def test_images_keep_their_order_and_their_places_in_the_text(ask, template):
    first, last = [image(data_url(PNG)), {"type": "text", "text": "a"}], [image(data_url(JPEG))]
    generation = ask(first, "b", last, template=template)
    assert (generation.prompt, generation.images) == ("<image>ab<image>", [PNG, JPEG])


@pytest.mark.parametrize("file", [PNG, JPEG, b"GIF89a..", b"RIFF\n\0\0\0WEBPVP8 "])
@pytest.mark.parametrize(
    "encode",
    [
        lambda file: base64.encodebytes(file).decode(),
        lambda file: base64.urlsafe_b64encode(file).decode().rstrip("="),
        lambda file: quote(base64.b64encode(file), safe=""),
    ],
)
def test_a_file_is_known_by_its_bytes_however_it_was_encoded(ask, file, encode):
    assert ask([image(f"DATA:application/octet-stream;base64,{encode(file)}")]).images == [file]


@pytest.mark.parametrize(
    ("url", "options", "words"),
    [
        ("https://example.com/cat.png", {}, "fetches no URL"),
        ("cat.png", {}, "fetches no URL"),
        ("data:image/png,abc", {}, "base64"),
        ("data:image/png;base64,é!", {}, "not valid base64"),
        (data_url(b"<svg/>"), {}, "no PNG, JPEG, WebP or GIF"),
        (data_url(b""), {}, "no PNG, JPEG, WebP or GIF"),
        (data_url(PNG), {"takes_images": False}, "this model takes no images"),
        (data_url(PNG), {"lacking": ("images",)}, "the cpu backend takes no images"),
        (data_url(PNG), {"template": PLAIN_TEMPLATE}, "no place for images"),
        (data_url(PNG), {"template": "{{ messages[0].content[-1].text }}"}, "no place for images"),
    ],
)
def test_a_refusal_names_the_image(ask, url, options, words):
    with pytest.raises(ApiError, match=words) as refusal:
        ask("a", [image(url)], **options)
    assert (refusal.value.status, refusal.value.param) == (400, "messages[1].content[0].image_url")


def test_count_and_bytes_are_limited(ask):
    assert len(ask([image(data_url(PNG))] * MAX_IMAGES).images) == MAX_IMAGES
    with pytest.raises(ApiError, match="9 images, over the limit of 8"):
        ask([image(data_url(PNG))] * (MAX_IMAGES + 1))
    with pytest.raises(ApiError, match="over the limit of 12 MiB in all"):
        ask([image(data_url(PNG + bytes(MAX_IMAGE_MIB << 19)))] * 2)


@pytest.mark.parametrize(
    ("reported", "usage", "reason"), [(0, 3, "stop"), (50, 50, "stop"), (98, 98, "length")]
)
def test_the_backend_s_count_of_the_prompt_is_the_one_that_holds(tmp_path, reported, usage, reason):
    generation = Generation("a", [1, 2, 3], 97, (), Sampling(), images=[PNG])
    vocabulary = load_vocabulary(write_tokenizer(tmp_path))
    decoder = OutputDecoder(vocabulary, generation, [], continues_prompt=False, max_seq_len=100)
    decoder.add(Delta(text="a", text_tokens=1, prompt_tokens=reported))
    decoder.add(Delta(text="b", text_tokens=1))
    assert (decoder.usage, decoder.finish_reason) == ((usage, 2), reason)
