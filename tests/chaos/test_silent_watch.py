import time

import pytest

from llm_operator.controller.informer.watches import SELECTORS
from tests.chaos.controllers import in_place_of_the_charts

# A watch is given up after 30 quiet seconds. The next full list, 300 s away, is too late.
BOUND_SECONDS = 60


@pytest.mark.alone
@pytest.mark.long
def test_p15_an_edit_takes_effect_though_every_watch_is_open_and_silent(tenant, tmp_path):
    def claim_is_named(claim):
        resource = tenant.get("LLMDeployment", "chat")
        return f"PersistentVolumeClaim {claim} " in str(resource["status"]["conditions"])

    with in_place_of_the_charts(tenant.cluster, ["only"], tmp_path) as controllers:
        watches = controllers.proxy.watches
        tenant.wait_until(lambda: len(watches) >= len(SELECTORS), "the watches")
        tenant.apply("chat", {"model": {"uri": "pvc://before/model"}})
        tenant.wait_until(lambda: claim_is_named("before"), "the first spec to be seen")
        for watch in watches.copy():
            watch.silent = True

        tenant.edit("chat", {"model": {"uri": "pvc://after/model"}})
        time.sleep(5)
        assert [watch.silent for watch in watches.copy() if watch.plural == "llmdeployments"] == [True]
        assert tenant.get("LLMDeployment", "chat")["status"]["observedGeneration"] == 1
        tenant.wait_until(lambda: claim_is_named("after"), "the edit to take effect", BOUND_SECONDS)
