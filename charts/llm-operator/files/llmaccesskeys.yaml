# Generated from llm_operator.api by `make generate`. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: llmaccesskeys.llmoperator.dev
  annotations:
    helm.sh/resource-policy: keep
spec:
  group: llmoperator.dev
  names:
    kind: LLMAccessKey
    plural: llmaccesskeys
    singular: llmaccesskey
    shortNames:
    - llmkey
  scope: Namespaced
  versions:
  - name: v1alpha1
    served: true
    storage: true
    additionalPrinterColumns:
    - name: Models
      jsonPath: .spec.models
      type: string
    - name: Requests/min
      jsonPath: .spec.requestsPerMinute
      type: integer
    - name: Tokens/min
      jsonPath: .spec.tokensPerMinute
      type: integer
    - name: Concurrent
      jsonPath: .spec.maxConcurrent
      type: integer
    - name: Expires
      jsonPath: .spec.expiresAt
      type: string
    - name: Age
      jsonPath: .metadata.creationTimestamp
      type: date
    schema:
      openAPIV3Schema:
        description: An API key for calling this namespace's models through the gateway. It holds only the token's
          hash, so it is safe to commit to Git.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            properties:
              sha256:
                description: Hash of the bearer token in 64 hex digits, as `llm-operator keys create` prints it
                  for this namespace. Immutable.
                maxLength: 64
                pattern: ^[0-9a-fA-F]{64}$
                type: string
                x-kubernetes-validations:
                - message: cannot be changed; create a new key and delete this one
                  rule: self == oldSelf
              models:
                description: 'Allowlist of the models that the key may call. An LLMDeployment''s name covers its
                  aliases and adapters. Default: all models in the namespace. An empty list allows none.'
                items:
                  maxLength: 256
                  pattern: ^[A-Za-z0-9][-A-Za-z0-9_./:]*$
                  type: string
                maxItems: 256
                type: array
              requestsPerMinute:
                description: 'Rate limit on requests, over a sliding minute. Default: no limit.'
                maximum: 1000000000
                minimum: 1
                type: integer
              tokensPerMinute:
                description: 'Rate limit on prompt plus output tokens, over a sliding minute. Default: no limit.'
                maximum: 1000000000000
                minimum: 1
                type: integer
              maxConcurrent:
                description: 'Limit on concurrent requests, running or queued. Default: no limit.'
                maximum: 1000000
                minimum: 1
                type: integer
              expiresAt:
                description: 'When the key expires, in RFC 3339 format, such as 2030-01-31T00:00:00Z. Default: never.'
                format: date-time
                maxLength: 40
                pattern: ^[0-9]{4}-[0-9]{2}-[0-9]{2}T[0-9]{2}:[0-9]{2}:[0-9]{2}(\.[0-9]+)?(Z|[-+][0-9]{2}:[0-9]{2})$
                type: string
            required:
            - sha256
            type: object
        required:
        - spec
        type: object
