"""A tenant's application, which has a key and knows only the gateway."""

import contextlib
import json

import openai
from click.testing import CliRunner
from prometheus_client.parser import text_string_to_metric_families

from llm_operator.cli import main


class GatewayClient:
    """Can stand in for the tenant in `Traffic`."""

    def __init__(self, tenant, *options, name="app", made=None):
        """`made` is what `keys create` printed, for a key that was made elsewhere."""
        arguments = ["keys", "create", name, f"--namespace={tenant.namespace}", "--output=json", *options]
        made = made or json.loads(CliRunner().invoke(main, arguments).stdout)
        tenant.cluster.apply(made["manifest"])
        self.key, self.url, self.wait_until = made["key"], tenant.cluster.gateway_url(), tenant.wait_until

    def client(self, model, url=None):
        """Once the gateway knows the key and the model. It never retries, so it hides no failure."""
        client = openai.OpenAI(
            base_url=url or self.url,
            api_key=self.key,
            max_retries=0,
            http_client=openai.DefaultHttpxClient(trust_env=False),
        )

        def offered():
            with contextlib.suppress(openai.AuthenticationError, openai.NotFoundError):
                return client.models.retrieve(model)

        self.wait_until(offered, f"the gateway to offer {model}")
        return client


def metric(cluster, pod, name, **labels):
    """The sum of the series that have these labels, on a gateway's or a frontend's admin port."""
    path = "/api/v1/namespaces/{namespace}/pods/{name}:8081/proxy/metrics".format(**pod["metadata"])
    families = text_string_to_metric_families(cluster.api().call("GET", path).decode())
    samples = (sample for family in families for sample in family.samples)
    return sum(each.value for each in samples if each.name == name and labels.items() <= each.labels.items())
