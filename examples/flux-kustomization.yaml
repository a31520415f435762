# Needs Flux.
# Syncs a folder of LLMDeployments, and is Ready once they are: see docs/how-to/gitops.md.
apiVersion: source.toolkit.fluxcd.io/v1
kind: GitRepository
metadata:
  name: team-a-models
  namespace: flux-system
spec:
  interval: 1m
  url: https://git.example.com/team-a/models.git
  ref:
    branch: main
---
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata:
  name: team-a-models
  namespace: flux-system
spec:
  interval: 10m
  retryInterval: 1m
  sourceRef:
    kind: GitRepository
    name: team-a-models
  path: ./production
  targetNamespace: team-a
  prune: true
  wait: true
  # Must be long enough for the download, the engine build and the rollout.
  timeout: 2h
