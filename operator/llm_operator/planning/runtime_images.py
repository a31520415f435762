"""The runtime images that a plan may use."""

import fnmatch
import re

from llm_operator.api.plan import Backend
from llm_operator.api.settings import Platform, RuntimeImage
from llm_operator.planning.request import Request
from llm_operator.runtimes.protocol import Objection


def matches(image: str, pattern: str) -> bool:
    """A wildcard stays within one part of the name, or it could stand for another registry or a digest.

    Only a last `*` goes further: alone after a slash over all the rest, and else over a tag that is left open.
    """
    given, wanted = (re.split("([/:@])", text) for text in (image, pattern))
    if len(given) < len(wanted) or not all(map(fnmatch.fnmatchcase, given, wanted)):
        return False
    *_, separator, last = "/", *wanted
    rest = given[len(wanted) :]
    if not rest or (separator, last) == ("/", "*"):
        return True
    return "/" not in rest and (last == "*" or (separator == "/" and last.endswith("*")))


def _allowed(backend: Backend, platform: Platform) -> list[str]:
    listed = (entry.image for entry in platform.runtime_images if entry.backend == backend)
    return [*listed, *platform.allowed_images]


def is_allowed(image: str, backend: Backend, platform: Platform) -> bool:
    return any(matches(image, pattern) for pattern in _allowed(backend, platform))


def object_to(wanted: str | None, backend: Backend, platform: Platform) -> Objection | None:
    """`wanted` is spec.image."""
    if not wanted or is_allowed(wanted, backend, platform):
        return None
    allowed = ", ".join(_allowed(backend, platform)) or "none"
    return Objection("ImageNotAllowed", f"spec.image {wanted} is not allowed. The chart allows {allowed}.")


def permitted(backend: Backend, request: Request) -> list[RuntimeImage] | Objection:
    """Best first."""
    platform, previous = request.platform, request.previous
    listed = [entry for entry in platform.runtime_images if entry.backend == backend]

    def named(image: str) -> RuntimeImage:
        return next(
            (entry for entry in listed if entry.image == image), RuntimeImage(backend=backend, image=image)
        )

    if wanted := request.spec.image:
        return object_to(wanted, backend, platform) or [named(wanted)]
    # The earlier plan may come from a restored LLMEngine, or from before the list changed.
    if previous and previous.backend == backend and is_allowed(previous.image, backend, platform):
        return [named(previous.image), *listed]
    return listed or Objection(
        "ImageNotAllowed", f"The chart's runtimeImages has no image for backend {backend}."
    )


def backends_of(image: str, platform: Platform) -> set[Backend]:
    """Those that list it. An allowed image takes after the first listed one that the same pattern allows."""
    listed = [*platform.runtime_images, *Platform().runtime_images]
    patterns = [image, *(each for each in platform.allowed_images if matches(image, each))]
    like = (entry.image for each in patterns for entry in listed if matches(entry.image, each))
    model = next(like, None)
    return {entry.backend for entry in listed if entry.image == model}
