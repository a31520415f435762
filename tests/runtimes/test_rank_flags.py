"""What keeps each rank of a tensorrt server within the GPU memory that the plan counts."""

import pytest

from llm_operator.api.frontend import Ports
from llm_operator.api.serving import Serving
from llm_operator.runtimes.tensorrt import RUNTIME
from tests.standins.nvidia_standin import mpirun
from tests.standins.nvidia_standin.flags import parser_for
from tests.standins.recipes import WORKSPACE, recipe_for


@pytest.mark.parametrize(("pp", "nodes", "per_pod"), [(1, 1, 2), (2, 1, 4), (2, 2, 2)])
def test_no_rank_opens_the_other_gpus_of_its_pod(pp, nodes, per_pod):
    command = RUNTIME.server_command(recipe_for(tp=2, pp=pp, nodes=nodes), Serving(), WORKSPACE, Ports())
    ranks = [parser_for("tritonserver").parse_args(rank[1:]) for rank in mpirun.parse(command[1:])[1]]
    pools = [f"{gpu}:0" for gpu in range(per_pod)]
    assert [(rank.enable_peer_access, rank.cuda_memory_pool_byte_size) for rank in ranks] == [
        (False, pools)
    ] * 2 * pp
