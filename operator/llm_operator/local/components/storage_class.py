"""The StorageClass `local`: each claim gets a folder that all nodes share."""

import os
import shutil
import time
from pathlib import Path
from typing import Any

from llm_operator.local.api_client import Api
from llm_operator.local.paths import FIRST_ID, POD_USER, STATE, Folder
from llm_operator.local.subprocesses import LocalError

CLASS_NAME = "local"
PROVISIONER = "llmoperator.dev/local"
VOLUMES = STATE / "volumes"
STORAGE_CLASS = {
    "metadata": {"name": CLASS_NAME, "annotations": {"storageclass.kubernetes.io/is-default-class": "true"}},
    "provisioner": PROVISIONER,
}


def volume_folder(claim: dict[str, Any]) -> Path:
    return VOLUMES / f"pvc-{claim['metadata']['uid']}"


def volume_for(claim: dict[str, Any]) -> dict[str, Any]:
    folder, spec = volume_folder(claim), claim["spec"]
    return {
        "metadata": {"name": folder.name, "annotations": {"pv.kubernetes.io/provisioned-by": PROVISIONER}},
        "spec": {
            "storageClassName": CLASS_NAME,
            "accessModes": spec["accessModes"],
            "capacity": {"storage": spec["resources"]["requests"]["storage"]},
            "claimRef": {key: claim["metadata"][key] for key in ("namespace", "name", "uid")},
            "persistentVolumeReclaimPolicy": "Delete",
            "hostPath": {"path": str(folder), "type": "Directory"},
        },
    }


def provision_forever(folder: Folder, api: Api) -> None:
    while True:
        try:
            for change, claim in api.watch("/api/v1/persistentvolumeclaims"):
                if claim["spec"].get("storageClassName") == CLASS_NAME:
                    _serve(change, claim, folder.on_host(volume_folder(claim)), api)
        except LocalError as error:
            print(f"provisioner: {error}", flush=True)
        time.sleep(0.5)


def _serve(change: str, claim: dict[str, Any], files: Path, api: Api) -> None:
    if change == "DELETED":
        if files.exists():
            shutil.rmtree(files, ignore_errors=True)
            api.call("DELETE", f"/api/v1/persistentvolumes/{files.name}")
    elif not claim["spec"].get("volumeName") and not files.exists():
        files.mkdir()
        files.chmod(0o777)
        os.chown(files, FIRST_ID + POD_USER, FIRST_ID + POD_USER)
        try:
            api.call("POST", "/api/v1/persistentvolumes", volume_for(claim))
        except LocalError:
            files.rmdir()  # so that the next watch tries again
            raise
