{{/* What the programs may do in tenants' namespaces: in all of them, or in those of watchNamespaces. */}}

{{- define "llm-operator.controllerRules" -}}
# No access to tenants' Secrets, ConfigMaps or pods' logs: Jobs report through their termination message.
- apiGroups: [llmoperator.dev]
  resources: [llmdeployments, llmbatchjobs]
  verbs: [get, list, watch]
- apiGroups: [llmoperator.dev]
  resources: [llmengines]
  verbs: [get, list, watch, create, patch, delete]
# `finalizers` lets children carry blockOwnerDeletion.
- apiGroups: [llmoperator.dev]
  resources:
    {{- range list "llmdeployments" "llmengines" "llmbatchjobs" }}
    - {{ . }}/status
    - {{ . }}/finalizers
    {{- end }}
  verbs: [update]
# `patch` maintains the annotations that hold serving pods' allowed callers.
- apiGroups: [""]
  resources: [pods]
  verbs: [list, watch, patch]
- apiGroups: [""]
  resources: [resourcequotas]
  verbs: [list, watch]
- apiGroups: [""]
  resources: [events]
  verbs: [list, watch, create]
- apiGroups: [""]
  resources: [persistentvolumeclaims]
  verbs: [get, list, watch, create, delete]
- apiGroups: [leaderworkerset.x-k8s.io]
  resources: [leaderworkersets]
  verbs: [get, list, create, patch, delete]
# For pods that take GPUs through DRA. Kubernetes creates the ResourceClaims, by which GPU time is counted.
- apiGroups: [resource.k8s.io]
  resources: [resourceclaimtemplates]
  verbs: [get, list, watch, create, patch, delete]
- apiGroups: [resource.k8s.io]
  resources: [resourceclaims]
  verbs: [list, watch]
- apiGroups: [resource.nvidia.com]
  resources: [computedomains]
  verbs: [get, list, create, patch, delete]
{{- range $group, $resources := dict "" "services" "apps" "deployments, controllerrevisions" "batch" "jobs" "autoscaling" "horizontalpodautoscalers" "policy" "poddisruptionbudgets" "networking.k8s.io" "networkpolicies" }}
- apiGroups: [{{ quote $group }}]
  resources: [{{ $resources }}]
  verbs: [get, list, watch, create, patch, delete]
{{- end }}
{{- end }}

{{- define "llm-operator.gatewayRules" -}}
- apiGroups: [""]
  resources: [pods]
  verbs: [list, watch]
- apiGroups: [llmoperator.dev]
  resources: [llmaccesskeys]
  verbs: [list, watch]
# RBAC cannot narrow `patch` to one annotation. The gateway's admission policy does.
- apiGroups: [llmoperator.dev]
  resources: [llmdeployments]
  verbs: [list, watch, patch]
{{- end }}

{{/*
Takes the root, the program and its account.
The names are the same in every release, so that Helm refuses a namespace that another release lists.
*/}}
{{- define "llm-operator.tenantRoles" -}}
{{- $root := index . 0 }}
{{- $program := index . 1 }}
{{- $account := index . 2 }}
{{- range $root.Values.watchNamespaces }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: llm-operator:{{ $program }}
  namespace: {{ quote . }}
  labels:
    {{- include "llm-operator.labels" $root | nindent 4 }}
rules:
  {{- include (printf "llm-operator.%sRules" $program) $root | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: llm-operator:{{ $program }}
  namespace: {{ quote . }}
  labels:
    {{- include "llm-operator.labels" $root | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: "llm-operator:{{ $program }}"}
subjects:
  - {kind: ServiceAccount, name: {{ $account }}, namespace: {{ $root.Release.Namespace }}}
{{- end }}
{{- end }}
