"""The certificate authorities that the chart adds to the public roots."""

import os
import ssl

from llm_operator.api import tasks
from llm_operator.portable.report import Failure


def chart_ca_bundle() -> str | None:
    """Helm checks only the PEM markers. A bad bundle must not look like a fault of Hugging Face or a Secret."""
    if authorities := os.environ.get(tasks.CA_BUNDLE_VARIABLE):
        try:
            # Comments between the certificates may be in any script, and `ssl` takes only ASCII.
            ssl.create_default_context(cadata=authorities.encode("ascii", "replace").decode())
        except ssl.SSLError:
            message = (
                "The chart's platform.transfers.caBundle cannot be read as certificates."
                " The platform team must give it their PEM text; nothing in the spec is wrong."
            )
            raise Failure("PlatformMisconfigured", message, retry=True) from None
    return authorities
