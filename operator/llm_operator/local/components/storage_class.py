"""The StorageClass `local`: each PVC gets a folder that all nodes share."""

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


def volume_folder(pvc: dict[str, Any]) -> Path:
    return VOLUMES / f"pvc-{pvc['metadata']['uid']}"


def volume_for(pvc: dict[str, Any]) -> dict[str, Any]:
    folder, spec = volume_folder(pvc), pvc["spec"]
    return {
        "metadata": {"name": folder.name, "annotations": {"pv.kubernetes.io/provisioned-by": PROVISIONER}},
        "spec": {
            "storageClassName": CLASS_NAME,
            "accessModes": spec["accessModes"],
            "capacity": {"storage": spec["resources"]["requests"]["storage"]},
            "claimRef": {key: pvc["metadata"][key] for key in ("namespace", "name", "uid")},
            "persistentVolumeReclaimPolicy": "Delete",
            "hostPath": {"path": str(folder), "type": "Directory"},
        },
    }


def provision_forever(folder: Folder, api: Api) -> None:
    while True:
        try:
            for change, pvc in api.watch("/api/v1/persistentvolumeclaims"):
                if pvc["spec"].get("storageClassName") == CLASS_NAME:
                    _reconcile(change, pvc, folder.on_host(volume_folder(pvc)), api)
        except LocalError as error:
            print(f"provisioner: {error}", flush=True)
        time.sleep(0.5)


def _reconcile(change: str, pvc: dict[str, Any], files: Path, api: Api) -> None:
    if change == "DELETED":
        if files.exists():
            shutil.rmtree(files, ignore_errors=True)
            api.call("DELETE", f"/api/v1/persistentvolumes/{files.name}")
    elif not pvc["spec"].get("volumeName") and not files.exists():
        files.mkdir()
        files.chmod(0o777)
        os.chown(files, FIRST_ID + POD_USER, FIRST_ID + POD_USER)
        try:
            api.call("POST", "/api/v1/persistentvolumes", volume_for(pvc))
        except LocalError:
            files.rmdir()  # so that the next watch tries again
            raise
