"""The people who edit the namespace's deployments."""

import contextlib

from llm_operator.api.schema import API_VERSION
from llm_operator.kube.kinds import Reference
from llm_operator.local.subprocesses import LocalError

RETENTION_SECONDS = 3
# Each is one engine, which the deployments share.
BATCH_SIZES = (16, 24, 32, 48)
# Serving pods are costly, so one deployment only ever has engines built.
REPLICAS = {"chat": (1, 1, 2), "twin": (0, 0, 1), "idle": (0,)}
CANARY = {"strategy": "Canary", "canary": {"steps": [{"weight": 50, "pauseSeconds": 1}]}}
ROLLOUTS = ({"strategy": "BlueGreen"}, {"strategy": "Recreate"}, CANARY)
AUTOSCALING = {"maxReplicas": 2, "metrics": [{"type": "CPU", "target": 80}]}
MISTAKES = (
    {"model": {"uri": "pvc://models/misspelt"}},
    {"gpu": {"tensorParallel": 3}},
    {"gpu": {"products": ["NVIDIA-L4"]}},
    {"serviceAccountName": "nobody"},
    {"pod": {"nodeSelector": {"pool": "missing"}}},
)


class Team:
    def __init__(self, tenant, model, random):
        self._tenant, self._random = tenant, random
        shared = model | {"store": {"retentionSeconds": RETENTION_SECONDS}}
        self.specs = {
            name: shared | {"engine": {"maxBatchSize": BATCH_SIZES[0]}, "replicas": counts[0]}
            for name, counts in REPLICAS.items()
        }
        for name in self.specs:
            self._create(name)

    def edit_at_random(self):
        pick = self._random.choice
        # `chat` is edited least, so that its pods get as far as serving.
        name = pick(("chat", "twin", "twin", "idle", "idle"))
        size = pick([{"replicas": count} for count in REPLICAS[name]])
        edits = {
            "engine": {"engine": {"maxBatchSize": pick(BATCH_SIZES)}},
            "serving": {"serving": {"maxQueue": pick((64, 128))}},
            "size": {"replicas": None, "autoscaling": None}
            | (pick((size, {"autoscaling": AUTOSCALING})) if name == "chat" else size),
            "strategy": {"rollout": pick(ROLLOUTS)},
            "suspend": {"suspend": pick((True, None, None))},
        }
        what = pick([*edits, *edits, "engine", "mistake", "mistake", "again"])
        if what == "mistake":
            self._replace(name, self.specs[name] | pick(MISTAKES))  # the next edit takes it back
        elif what == "again":
            self._tenant.api.call("DELETE", self._path(name))
            self._create(name)
        else:
            self.edit(name, edits[what])
        return f"{name}: {edits.get(what, what)}"

    def edit(self, name, changes):
        self.specs[name] = {
            key: value for key, value in (self.specs[name] | changes).items() if value is not None
        }
        self._replace(name, self.specs[name])

    def mend(self):
        """Takes back mistakes, and resumes `chat`. Any other deployment is left as it is."""
        for name in self.specs:
            self.edit(name, {"suspend": None} if name == "chat" else {})

    def delete_all(self):
        for name in self.specs:
            self._tenant.api.call("DELETE", self._path(name))

    def _path(self, name=""):
        return Reference("LLMDeployment", self._tenant.namespace, name).path

    def _create(self, name):
        resource = {"apiVersion": API_VERSION, "kind": "LLMDeployment", "metadata": {"name": name}}
        self._tenant.api.call("POST", self._path(), resource | {"spec": self.specs[name]})

    def _replace(self, name, spec):
        def replace():
            self._tenant.api.call(
                "PUT", self._path(name), self._tenant.get("LLMDeployment", name) | {"spec": spec}
            )

        for _ in range(10):
            with contextlib.suppress(LocalError):  # the controller wrote the status meanwhile
                return replace()
        return replace()
