# Needs Argo CD.
# Syncs a folder of LLMDeployments. Install the health checks first: see docs/how-to/gitops.md.
apiVersion: argoproj.io/v1alpha1
kind: Application
metadata:
  name: team-a-models
  namespace: argocd
spec:
  project: default
  source:
    repoURL: https://git.example.com/team-a/models.git
    targetRevision: main
    path: production
  destination:
    server: https://kubernetes.default.svc
    namespace: team-a
  syncPolicy:
    automated:
      prune: true
      selfHeal: true
    syncOptions:
      - CreateNamespace=true
      # The CRDs come with the operator's chart, which may be synced later.
      - SkipDryRunOnMissingResource=true
