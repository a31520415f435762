{{- $monitoring := .Values.monitoring | default dict }}
{{- if $monitoring.enabled }}
{{- $labels := merge (include "llm-operator.labels" . | fromYaml) ($monitoring.labels | default dict) }}
{{- $policies := .Values.platform.networkPolicies | default dict }}
{{- $admitted := eq (toString $policies.enabled) "false" }}
{{- range $peer := $policies.peers }}
{{- range $peer.ports }}
{{- $admitted = or $admitted (and $peer.namespace (eq (int .) 8081)) }}
{{- end }}
{{- end }}
{{- if not $admitted }}
{{- fail "monitoring.enabled: the NetworkPolicies would block Prometheus. Add it to platform.networkPolicies.peers, such as [{namespace: monitoring, podLabels: {app.kubernetes.io/name: prometheus}, ports: [8081]}]" }}
{{- end }}
{{- range $component := list "controller" (and .Values.gateway.enabled "gateway") | compact }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: {{ $.Release.Name }}-{{ $component }}
  namespace: {{ $.Release.Namespace }}
  labels: {{ toJson $labels }}
spec:
  selector:
    matchLabels:
      {{- include "llm-operator.selector" $ | nindent 6 }}
      app.kubernetes.io/component: {{ $component }}
  podMetricsEndpoints:
    - port: metrics
      # Their `namespace` names a tenant.
      honorLabels: true
{{- end }}
---
# A tenant can forge these pods' metrics, so their labels are not honoured and their samples are limited.
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: {{ .Release.Name }}-servers
  namespace: {{ .Release.Namespace }}
  labels: {{ toJson $labels }}
spec:
  namespaceSelector: {{ empty .Values.watchNamespaces | ternary (dict "any" true) (dict "matchNames" .Values.watchNamespaces) | toJson }}
  selector:
    matchLabels:
      app.kubernetes.io/managed-by: llm-operator
      app.kubernetes.io/component: server
  sampleLimit: 500
  podMetricsEndpoints:
    - port: metrics
      honorLabels: false
      honorTimestamps: false
      relabelings:
        - {action: replace, sourceLabels: [__meta_kubernetes_pod_label_llmoperator_dev_deployment], targetLabel: deployment}
        - {action: replace, sourceLabels: [__meta_kubernetes_pod_label_llmoperator_dev_revision], targetLabel: revision}
      metricRelabelings:
        - {action: keep, sourceLabels: [__name__], regex: llm_.*}
        - {action: drop, sourceLabels: [__name__], regex: llm_(operator|gateway)_.*}
        - {action: labeldrop, regex: exported_.*}
{{- if ($monitoring.dashboard).enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}-dashboard
  namespace: {{ .Release.Namespace }}
  labels: {{ merge (include "llm-operator.labels" . | fromYaml) ($monitoring.dashboard.labels | default dict) | toJson }}
data:
  llm-operator.json: {{ .Files.Get "dashboards/llm-operator.json" | quote }}
{{- end }}
{{- end }}
