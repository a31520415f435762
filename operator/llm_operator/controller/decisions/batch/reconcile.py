"""Reconciles an LLMBatchJob: keeps its workers running until one reports that all results are stored."""

from llm_operator.api import LLMBatchJob, labels
from llm_operator.api.batch import RESULTS_FILE, BatchStatus, Target, WorkerProgress
from llm_operator.api.schema import Object
from llm_operator.api.sources import Location
from llm_operator.api.status import JobProgress
from llm_operator.controller.decisions import conditions, job_attempts, pod_status, pvc_users
from llm_operator.controller.decisions.batch import target_revision, workers
from llm_operator.controller.decisions.conditions import State
from llm_operator.controller.decisions.snapshot import Decision, Snapshot, lookup, timestamp
from llm_operator.manifests.batch_job import COMPONENT, batch_job
from llm_operator.manifests.metadata import child_name
from llm_operator.portable.digests import digest

# The shortest time between two writes of the progress.
PROGRESS_SECONDS = 10


def decide_batch(batch: LLMBatchJob, snapshot: Snapshot) -> Decision:
    decision, status = Decision(), batch.status
    if not status.finished_at:
        status, state = _run(batch, snapshot, decision)
        state = conditions.with_refused_write(state, snapshot)
    if status.finished_at:
        state = _finished(batch, status)
        # A worker that never got to start has nothing left to do.
        decision.deletions += [job for job in _jobs(batch, snapshot) if _is_left_over(job, snapshot)]
    decision.status = status.replace(
        observed_generation=batch.metadata.generation,
        phase=conditions.phase_of("Running" if state.level == "working" else "Waiting", state),
        conditions=conditions.conditions_for(batch, state, (), snapshot),
        log=list(state.log),
    ).to_json()
    decision.events = conditions.events_for(batch, state, snapshot)
    return decision


def _jobs(batch: LLMBatchJob, snapshot: Snapshot) -> list[Object]:
    return snapshot.owned("Job", batch.metadata.uid)


def _is_left_over(job: Object, snapshot: Snapshot) -> bool:
    return not pod_status.final_condition(job) and pod_status.is_stuck(job, snapshot)


def _finished(batch: LLMBatchJob, status: BatchStatus) -> State:
    progress, results = status.progress, f"{Location.parse(batch.spec.output.uri)}/{RESULTS_FILE}"
    counts = f"{progress.failed} of {progress.total} lines failed. " if progress else ""
    return State("done", "Finished", f"{counts}The results are in {results}.")


def _run(batch: LLMBatchJob, snapshot: Snapshot, decision: Decision) -> tuple[BatchStatus, State]:
    deployment, status = snapshot.get("LLMDeployment", batch.spec.deployment), batch.status
    target = None
    if deployment and not _waits_for_an_edit(batch, deployment):
        target = target_revision.in_service(deployment, status.target, snapshot)
    task, progress = _task(batch, target, snapshot), status.job
    if progress and progress.settings != task.settings:
        # Unlike a build, the work resumes, so an edit need not wait for its end.
        progress = JobProgress(attempt=progress.attempt + 1, settings=task.settings)
    pods = [pod for job in _jobs(batch, snapshot) for pod in snapshot.owned("Pod", job["metadata"]["uid"])]
    shares = workers.shares(pods, snapshot)
    if final := next((share for pod in pods if (share := workers.final_share(pod))), None):
        now = timestamp(snapshot.now)
        status = status.replace(
            progress=final.progress, progress_at=now, finished_at=now, job=None, target=None
        )
        return status, _finished(batch, status)
    if progress and not progress.waiting and workers.are_working(pods, snapshot):
        progress = progress.replace(failure=None)  # its cause is gone
    attempt = job_attempts.follow(task, progress, workers.seen_as_one_pod(pods, snapshot), decision)
    decision.deletions += [
        job for job in _jobs(batch, snapshot) if job["metadata"]["name"] != attempt.job_name
    ]
    decision.recheck_in(PROGRESS_SECONDS / 2)  # scraped progress triggers no reconcile
    status = status.replace(job=attempt.progress, target=target)
    if not status.progress_at or snapshot.seconds_since(status.progress_at) >= PROGRESS_SECONDS:
        summed = workers.summed(shares, batch.spec.workers, status.progress)
        if summed != status.progress:
            status = status.replace(progress=summed, progress_at=timestamp(snapshot.now))
    return status, _state(batch.replace(status=status), deployment, attempt.state, shares, snapshot)


def _task(batch: LLMBatchJob, target: Target | None, snapshot: Snapshot) -> job_attempts.Task:
    on_one_node = [
        name
        for name in _pvc_names(batch)
        if (pvc := snapshot.get("PersistentVolumeClaim", name))
        and not {"ReadWriteMany", "ReadOnlyMany"} & {*pvc["spec"]["accessModes"]}
    ]
    node = next(filter(None, (pvc_users.node_of_users(name, snapshot) for name in on_one_node)), None)

    def job(name: str) -> Object:
        return batch_job(batch, snapshot.platform, name, target, together=bool(on_one_node), node=node)

    settings = digest([job(""), batch.metadata.annotations.get(labels.RETRY)], 16)
    return job_attempts.Task(
        doing=f"Sending {batch.spec.input.uri} to LLMDeployment {batch.spec.deployment}",
        reason="Running",
        job=lambda number: job(f"{child_name(batch.metadata.name, settings)}-{COMPONENT}-{number}"),
        settings=settings,
        check=WorkerProgress.from_json,
        memory_advice="Raise spec.pod.resources.requests.memory, or lower spec.concurrency.",
    )


def _waits_for_an_edit(batch: LLMBatchJob, deployment: Object | None) -> bool:
    """A batch applied along with a new adapter would get a final 404 for every line from the old revision."""
    if deployment is None or (batch.status.progress and batch.status.progress.done):
        return False
    status = deployment.get("status", {})
    unseen = status.get("observedGeneration") != deployment["metadata"]["generation"]
    under_way = pod_status.condition_of(deployment, "Reconciling") and (
        status.get("rollout") or pod_status.condition_of(deployment, "EngineReady").get("status") != "True"
    )
    return bool(status.get("revision") and (unseen or under_way))


def _pvc_names(batch: LLMBatchJob) -> list[str]:
    return [
        name for files in (batch.spec.input, batch.spec.output) if (name := Location.parse(files.uri).claim)
    ]


def _state(
    batch: LLMBatchJob,
    deployment: Object | None,
    of_job: State,
    shares: list[WorkerProgress],
    snapshot: Snapshot,
) -> State:
    name = batch.spec.deployment
    if deployment is None:
        return State(
            "stalled",
            "DeploymentNotFound",
            f"LLMDeployment {name} does not exist in this namespace. Create it.",
        )
    for pvc in _pvc_names(batch):
        if not snapshot.get("PersistentVolumeClaim", pvc):
            return pod_status.absent_pvc(pvc, snapshot)
    if _waits_for_an_edit(batch, deployment):
        return State(
            "waiting", "DeploymentUnavailable", f"The batch starts once LLMDeployment {name} is updated."
        )
    target = batch.status.target
    if target and of_job.level != "working":
        return of_job
    if not (target and lookup(deployment, "status", "readyReplicas")):
        message = f"LLMDeployment {name} has no ready replica. The batch goes on when it has one."
        return State("waiting", "DeploymentUnavailable", message)
    if any(share.cut_off for share in shares):
        message = (
            f"A worker cannot reach Service {target.revision}. Any NetworkPolicy must let the workers in."
            " Behind a sidecar or source NAT, so must the chart's platform.networkPolicies.trustedCidrs."
        )
        return State("waiting", "DeploymentUnreachable", message)
    return of_job
