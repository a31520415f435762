"""`llm-operator renew`"""

import time
from collections import deque
from dataclasses import dataclass

import click

from llm_operator.api import labels
from llm_operator.cli.common import kubectl
from llm_operator.cli.common.deployments import Glance, all_namespaces_option
from llm_operator.cli.common.revision_history import gitops_tool
from llm_operator.cli.common.terminal import one_line

POLL_SECONDS = 2


@click.command("renew")
@click.argument("names", nargs=-1, metavar="[NAME]...", type=kubectl.deployment_name)
@kubectl.scope_options
@all_namespaces_option
@click.option(
    "--parallel", type=click.IntRange(1, 100), default=2, show_default=True, help="Rollouts at a time."
)
@click.option(
    "--timeout",
    type=click.IntRange(1),
    default=3600,
    show_default=True,
    metavar="SECONDS",
    help="How long one rollout may take.",
)
@click.option("--dry-run", is_flag=True, help="Say what would be renewed and why, and change nothing.")
def command(
    names: tuple[str, ...],
    namespace: str | None,
    context: str | None,
    all_namespaces: bool,
    parallel: int,
    timeout: int,
    dry_run: bool,
) -> None:
    """Replace pods that predate a change to the chart or the operator, through each deployment's own rollout.

    Without a NAME, it takes every outdated deployment of the namespace. It stops at the first failure, and
    can be run again.
    """
    if all_namespaces and (names or namespace):
        raise click.UsageError("--all-namespaces takes neither a NAME nor --namespace.")
    scope = kubectl.Scope(namespace, context)
    found = (
        map(scope.deployment, dict.fromkeys(names)) if names else scope.deployments(everywhere=all_namespaces)
    )
    outdated, due, failed = [each for each in map(Glance, found) if each.outdated], [], 0
    for each in outdated:
        if reason := _reason_to_skip(each, is_named=bool(names)):
            _say(each, f"skipped: {reason}")
            failed += _has_failed(each) and not each.is_paused
        else:
            due.append(each)
    # What an interrupted run began counts towards --parallel.
    due.sort(key=lambda each: not _was_requested(each))
    if dry_run:
        for each in due:
            is_recreated = each.stored["spec"].get("rollout", {}).get("strategy") == "Recreate"
            _say(each, f"would be renewed{', with downtime (Recreate)' * is_recreated}. {each.outdated}")
        click.echo(f"{len(due)} to renew, {len(outdated) - len(due)} skipped.")
        return
    renewed = _Run(deque(due), context, bool(names), timeout).through(parallel)
    click.echo(
        f"{renewed} renewed, {len(outdated) - renewed} skipped." if outdated else "No pods are outdated."
    )
    if failed:
        raise click.ClickException(f"The renewal of {failed} of those skipped has failed before.")


def _say(each: Glance, text: str) -> None:
    click.echo(one_line(f"{each}: {text}"))


def _request(each: Glance) -> str:
    """It names the revision to replace, so a second run starts no second rollout."""
    return f"renew-{each.status.get('revision')}"


def _restart_value(each: Glance) -> str | None:
    value: str | None = each.stored["metadata"].get("annotations", {}).get(labels.RESTART)
    return value


def _was_requested(each: Glance) -> bool:
    return _restart_value(each) == _request(each)


def _has_failed(each: Glance) -> bool:
    return _was_requested(each) and each.is_current and bool(each.condition("Stalled"))


def _reason_to_skip(each: Glance, *, is_named: bool) -> str | None:
    spec, ready = each.stored["spec"], each.condition("Ready")
    if not each.outdated:
        return "its pods are up to date by now."
    if each.is_paused:
        return f"it is paused by the annotation {labels.PAUSED}."
    if spec.get("suspend") or spec.get("replicas") == 0:
        return "it runs no pods, and a rollout needs one. Renew it once it is started."
    if _has_failed(each):
        return f"its renewal has failed. {ready.get('message')} llm-operator undo withdraws it."
    if _was_requested(each):
        return None
    if not each.is_ready:
        return f"it is not ready ({ready.get('reason') if each.is_current else 'an edit is pending'})."
    reason = each.condition("PodsUpToDate")["reason"]
    if reason == "RuntimeImageOutdated" or (reason == "RunsInTriton" and not is_named):
        return each.outdated
    return None


@dataclass
class _Run:
    waiting: deque[Glance]
    context: str | None
    is_named: bool
    timeout: int

    def through(self, parallel: int) -> int:
        """Returns how many were renewed."""
        running, renewed = list[tuple[Glance, float]](), 0
        while self.waiting or running:
            while self.waiting and len(running) < parallel:
                if started := self._start(self.waiting.popleft()):
                    running.append((started, time.monotonic() + self.timeout))
            time.sleep(POLL_SECONDS if running else 0)
            for each, deadline in list(running):
                now = self._read(each)
                if now.status.get("revision") != each.status["revision"] and now.is_ready:
                    _say(
                        now,
                        f"renewed. Revision {now.status.get('revision')} is active. {now.outdated or ''}".rstrip(),
                    )
                    running.remove((each, deadline))
                    renewed += 1
                elif failure := self._failure(each, now, deadline):
                    raise click.ClickException(
                        one_line(
                            f"{each}: {failure} Stopped with {renewed} renewed, {len(running) - 1} more rolling out"
                            f" and {len(self.waiting)} not begun. Run renew again to go on."
                        )
                    )
        return renewed

    def _read(self, each: Glance) -> Glance:
        return Glance(kubectl.Scope(each.namespace, self.context).deployment(each.name))

    def _start(self, listed: Glance) -> Glance | None:
        # Hours may have passed since it was listed.
        each = self._read(listed)
        if reason := _reason_to_skip(each, is_named=self.is_named):
            _say(each, f"skipped: {reason}")
            return None
        if not _was_requested(each):
            patch = kubectl.annotating(each.stored, {labels.RESTART: _request(each)})
            kubectl.Scope(each.namespace, self.context).patch(each.name, patch)
        _say(each, f"replacing revision {each.status['revision']}.")
        return each

    def _failure(self, before: Glance, now: Glance, deadline: float) -> str | None:
        state = now.condition("Ready").get("message")
        if now.is_current and now.condition("Stalled"):
            return f"its rollout has failed. {state}"
        if _restart_value(now) != _request(before):
            tool = gitops_tool(now.stored)
            advice = f" {tool} keeps it as it is in Git, so give it a new value there." if tool else ""
            return f"the annotation {labels.RESTART} was changed meanwhile.{advice}"
        if now.is_paused:
            return "it was paused meanwhile."
        if time.monotonic() > deadline:
            return f"its rollout goes on, but took more than --timeout {self.timeout}. {state}"
        return None
