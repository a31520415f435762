{{/* Empty unless the chart runs a Valkey of its own. */}}
{{- define "llm-operator.hasValkey" -}}
{{- if and .Values.gateway.enabled (not (or (.Values.gateway.redis).url (.Values.gateway.redis).secretName)) }}true{{ end }}
{{- end }}

{{/* A volume. The controller creates its Secret, and pods wait for it. */}}
{{- define "llm-operator.valkeyPassword" -}}
{name: valkey-password, secret: {secretName: {{ .Release.Name }}-generated, items: [{key: valkey-password, path: valkey-password}]}}
{{- end }}

{{/* Takes an image, and the registry that replaces its registry host, if any. */}}
{{- define "llm-operator.mirrored" -}}
{{- $image := index . 0 }}
{{- with index . 1 }}
{{- trimSuffix "/" . }}/{{ regexReplaceAll "^([^/]*[.:][^/]*|localhost)/" $image "" }}
{{- else }}
{{- $image }}
{{- end }}
{{- end }}
