"""A kubectl that answers from a World, for the commands' quick tests. The cluster tests run the real one."""

import json
import subprocess

KINDS = {"controllerrevisions": "ControllerRevision", "pods": "Pod", "llmengines": "LLMEngine"}


class Kubectl:
    def __init__(self, world, monkeypatch):
        self.world, self.logs, self.forbidden, self.commands = world, {}, set(), []
        monkeypatch.setattr("llm_operator.cli.common.kubectl.subprocess.run", self._run)

    def _run(self, command, **_):
        self.commands.append(command)
        _, verb, target, argument, *_ = command
        plural = "logs" if verb == "logs" else target.partition(".")[0]
        answer = None if plural in self.forbidden else self._answer(plural, target, argument)
        if answer is None:
            cause = "Forbidden" if plural in self.forbidden else "NotFound"
            raise subprocess.CalledProcessError(1, command, stderr=f"Error from server ({cause})\n".encode())
        text = answer if isinstance(answer, str) else json.dumps(answer)
        return subprocess.CompletedProcess(command, 0, text.encode())

    def _answer(self, plural, target, argument):
        value = argument.partition("=")[2]
        if plural == "logs":
            return self.logs.get(value)
        if plural == "llmdeployments":
            return self.world.get("LLMDeployment", argument)
        key, _, wanted = value.partition("=")
        items = self.world.all(KINDS[plural])
        return {"items": [each for each in items if not key or each["metadata"]["labels"].get(key) == wanted]}
