"""Opens a user's dataset or calibration file, on a PVC or in a bucket."""

from pathlib import Path

from llm_operator.api.sources import Location
from llm_operator.portable.reasons import Reason
from llm_operator.portable.report import Failure
from llm_operator.transfer.blobs import Blob


def open_file(location: str, uri: str, secret: str | None, reason: Reason, advice: str) -> Blob:
    """`reason` and `advice` are for a file that is not there."""
    path, cause = Path(location), "does not exist"
    if Location.parse(location).is_bucket:
        from llm_operator.transfer.bucket_objects import open_object  # slow to import

        if found := open_object(location, secret):
            return found
    elif path.is_file():
        return Blob.of_file(path)
    elif path.is_dir():
        cause = "is a folder"
    raise Failure(reason, f"{uri} {cause}. {advice}")
