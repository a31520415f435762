"""Images, which come inside the request as `data:` URLs. No URL is ever fetched."""

import base64
import re
from collections.abc import Sequence
from typing import NamedTuple
from urllib.parse import unquote

from llm_operator.frontend.conversation import Image
from llm_operator.openai_api.errors import invalid

MAX_IMAGES = 8
MAX_IMAGE_MIB = 12  # of all the images in a request
MAX_ENCODED_BYTES = (MAX_IMAGE_MIB << 20) * 4 // 3
DATA_URL = re.compile(r"data:[^,]{0,256};base64,", re.IGNORECASE)
# The media type in a URL is often wrong, so the file's first bytes decide.
SIGNATURE = re.compile(
    rb"(?P<png>\x89PNG\r\n\x1a\n)|(?P<jpeg>\xff\xd8\xff)|(?P<gif>GIF8[79]a)|(?P<webp>RIFF....WEBP)", re.DOTALL
)
FROM_URL_SAFE = str.maketrans("-_", "+/", " \t\r\n=")


class ImageFile(NamedTuple):
    # png, jpeg, gif or webp.
    kind: str
    data: bytes

    @property
    def url(self) -> str:
        """Encoded again, so that a server reads exactly what was checked."""
        return f"data:image/{self.kind};base64,{base64.b64encode(self.data).decode()}"


def decode_images(given: Sequence[Image]) -> list[ImageFile]:
    if len(given) > MAX_IMAGES:
        raise invalid(
            "messages", f"they hold {len(given)} images, over the limit of {MAX_IMAGES}. Send fewer."
        )
    images = [_decode(image.url, image.field) for image in given]
    if (size := sum(len(image.data) for image in images)) > MAX_IMAGE_MIB << 20:
        cause = f"their images have {size} bytes, over the limit of {MAX_IMAGE_MIB} MiB in all"
        raise invalid("messages", f"{cause}. Scale them down.")
    return images


def _decode(url: str, param: str) -> ImageFile:
    if not (header := DATA_URL.match(url)):
        raise invalid(param, "the server fetches no URL. Send the image as data:image/png;base64,...")
    # Encoders differ in their alphabet, padding and line breaks.
    digits = unquote(url[header.end() :]).translate(FROM_URL_SAFE)
    try:
        image = base64.b64decode(digits + "=" * (-len(digits) % 4), validate=True)
    except ValueError:
        raise invalid(param, "what follows the comma is not valid base64. Encode the file again.") from None
    if not (signature := SIGNATURE.match(image)):
        raise invalid(param, "the data is no PNG, JPEG, WebP or GIF file. Convert the image to one of these.")
    return ImageFile(str(signature.lastgroup), image)
