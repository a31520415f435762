"""The public Python surface: the names in `__all__`. The modules below this one are internal."""

import importlib
from typing import TYPE_CHECKING

__all__ = ["LLMAccessKey", "LLMBatchJob", "LLMDeployment", "LLMEngine", "LLMTeam"]
_MODULES = dict(zip(__all__, ("access", "batch", "deployment", "engine", "team"), strict=True))

if TYPE_CHECKING:
    from llm_operator.api.access import LLMAccessKey
    from llm_operator.api.batch import LLMBatchJob
    from llm_operator.api.deployment import LLMDeployment
    from llm_operator.api.engine import LLMEngine
    from llm_operator.api.team import LLMTeam
else:

    def __getattr__(name: str) -> type:
        """Loads a resource on first use. Jobs and init containers need none, and imports delay their start."""
        if name not in _MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)
