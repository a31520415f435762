"""One namespace of the local cluster, used as its team would use it."""

import contextlib
import threading

import openai

from llm_operator.api.schema import API_VERSION
from llm_operator.kube.kinds import Reference
from llm_operator.local.subprocesses import LocalError
from tests.support import models
from tests.support.cluster import volume_claim
from tests.support.statuses import check_status, conditions_of


class Tenant:
    def __init__(self, cluster, namespace):
        self.cluster, self.namespace, self.api = cluster, namespace, cluster.api()
        # Every Job that ever existed here, by uid, also those that are gone again.
        self._jobs = {}
        threading.Thread(target=self._record_jobs, daemon=True).start()

    def _record_jobs(self):
        with contextlib.suppress(LocalError, ValueError):
            for _, job in self.api.watch(Reference("Job", self.namespace).path):
                self._jobs[job["metadata"]["uid"]] = job

    def jobs_ever(self, component):
        seen = self._jobs | {job["metadata"]["uid"]: job for job in self.list("Job")}
        return [
            job
            for job in seen.values()
            if job["metadata"]["labels"]["app.kubernetes.io/component"] == component
        ]

    def kubectl(self, *arguments):
        return self.cluster.kubectl(*arguments, f"--namespace={self.namespace}")

    def apply(self, name, spec):
        resource = {
            "apiVersion": API_VERSION,
            "kind": "LLMDeployment",
            "metadata": {"name": name},
            "spec": spec,
        }
        self.cluster.apply(resource, self.namespace)

    def edit(self, name, spec):
        self.api.call("PATCH", Reference("LLMDeployment", self.namespace, name).path, {"spec": spec})

    def get(self, kind, name):
        return self.api.call("GET", Reference(kind, self.namespace, name).path)

    def list(self, kind, selector=""):
        return self.api.call("GET", f"{Reference(kind, self.namespace).path}?labelSelector={selector}")[
            "items"
        ]

    def pods(self, component, more=""):
        pods = self.list("Pod", f"app.kubernetes.io/component={component}{more and ','}{more}")
        return [pod for pod in pods if "deletionTimestamp" not in pod["metadata"]]

    def wait_until(self, predicate, what, timeout=120):
        return self.cluster.wait_until(predicate, timeout, what, self.namespace)

    def wait_for(self, name, reason="Serving", containing="", timeout=180):
        """The resource, once the Ready condition of its present generation has this reason."""

        def reached():
            resource = self.get("LLMDeployment", name)
            if resource["status"]["observedGeneration"] != resource["metadata"]["generation"]:
                return None
            check_status(resource)
            ready = conditions_of(resource)["Ready"]
            return ready["reason"] == reason and containing in ready["message"] and resource

        return self.wait_until(reached, f"{name} to reach {reason} {containing}", timeout)

    def warnings(self, name):
        events = self.list("Event")
        return {e["reason"] for e in events if e["involvedObject"]["name"] == name and e["type"] == "Warning"}

    def put_model(self, name, tokenizer_folder, claim="models"):
        """A model with sparse weights on a claim. Returns its folder on the host."""
        self.cluster.apply(volume_claim(claim), self.namespace)
        self.wait_until(
            lambda: self.get("PersistentVolumeClaim", claim)["status"]["phase"] == "Bound", "the claim"
        )
        return models.write_sparse_model(
            self.cluster.claim_path(claim, self.namespace) / name, name, tokenizer_folder
        )

    def client(self, name):
        client = openai.OpenAI(
            base_url=self.cluster.url(name, self.namespace),
            api_key="unused",
            max_retries=0,
            http_client=openai.DefaultHttpxClient(trust_env=False),
        )

        def listed():
            with contextlib.suppress(openai.APIConnectionError):
                return client.models.list().data

        self.wait_until(listed, "kube-proxy to lead the Service to its pods")
        return client

    def chat(self, name, content="Hello", **options):
        messages = [{"role": "user", "content": content}]
        with self.client(name) as client:
            return client.chat.completions.create(model=name, messages=messages, temperature=0, **options)


def message_of(resource, kind="Ready"):
    return conditions_of(resource)[kind]["message"]
