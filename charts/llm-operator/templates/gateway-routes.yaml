{{- if .Values.gateway.enabled }}
{{- $name := printf "%s-gateway" .Release.Name }}
{{- $ingress := .Values.gateway.ingress | default dict }}
{{- $route := .Values.gateway.httpRoute | default dict }}
{{- if $ingress.enabled }}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace }}
  labels:
    {{- include "llm-operator.labels" . | nindent 4 }}
  {{- with $ingress.annotations }}
  annotations: {{ toJson . }}
  {{- end }}
spec:
  {{- with $ingress.className }}
  ingressClassName: {{ quote . }}
  {{- end }}
  {{- with $ingress.tlsSecretName }}
  tls:
    - secretName: {{ quote . }}
      hosts: [{{ required "gateway.ingress.tlsSecretName needs gateway.ingress.host" $ingress.host | quote }}]
  {{- end }}
  rules:
    - http:
        paths:
          - path: /v1
            pathType: Prefix
            backend:
              service: {name: {{ $name }}, port: {number: {{ include "llm-operator.gatewayPort" . }}}}
      {{- with $ingress.host }}
      host: {{ quote . }}
      {{- end }}
{{- end }}
{{- if $route.enabled }}
{{- if not $route.parentRefs }}
{{- fail "gateway.httpRoute.parentRefs: name the Gateway to attach the route to, such as [{name: public, namespace: infra}]" }}
{{- end }}
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace }}
  labels:
    {{- include "llm-operator.labels" . | nindent 4 }}
spec:
  parentRefs: {{ toJson $route.parentRefs }}
  {{- with $route.hostnames }}
  hostnames: {{ toJson . }}
  {{- end }}
  rules:
    - matches:
        - path: {type: PathPrefix, value: /v1}
      backendRefs:
        - {name: {{ $name }}, port: {{ include "llm-operator.gatewayPort" . }}}
      {{- with $route.timeout }}
      timeouts: {request: {{ quote . }}}
      {{- end }}
{{- end }}
{{- end }}
