# Generated from llm_operator.api by `make generate`. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: llmbatchjobs.llmoperator.dev
  annotations:
    helm.sh/resource-policy: keep
spec:
  group: llmoperator.dev
  names:
    kind: LLMBatchJob
    plural: llmbatchjobs
    singular: llmbatchjob
    shortNames:
    - llmb
  scope: Namespaced
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Ready
      jsonPath: .status.conditions[?(@.type=="Ready")].status
      type: string
    - name: Phase
      jsonPath: .status.phase
      type: string
    - name: Deployment
      jsonPath: .spec.deployment
      type: string
    - name: Done
      jsonPath: .status.progress.done
      type: integer
    - name: Failed
      jsonPath: .status.progress.failed
      type: integer
    - name: Total
      jsonPath: .status.progress.total
      type: integer
    - name: Age
      jsonPath: .metadata.creationTimestamp
      type: date
    - name: Message
      jsonPath: .status.conditions[?(@.type=="Ready")].message
      type: string
      priority: 1
    schema:
      openAPIV3Schema:
        description: 'Batch inference: sends each line of a file to an LLMDeployment once, and stores the results.'
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            properties:
              deployment:
                description: Name of the LLMDeployment in this namespace that answers the requests. Immutable.
                maxLength: 63
                pattern: ^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$
                type: string
              input:
                description: 'The requests: a JSON Lines file in OpenAI''s batch format. Its uri is immutable.'
                properties:
                  uri:
                    description: pvc://CLAIM/PATH, or s3://, gs:// or az://BUCKET/PATH.
                    maxLength: 512
                    pattern: ^(pvc://[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*(/[A-Za-z0-9_][-A-Za-z0-9_.+=@]*)*/?|(s3|gs|az)://[a-z0-9][-a-z0-9_.]*(/[A-Za-z0-9_][-A-Za-z0-9_.+=@]*)*/?)$
                    type: string
                  secretName:
                    description: 'A Secret with the bucket''s credentials. Default: workload identity.'
                    maxLength: 253
                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                    type: string
                required:
                - uri
                type: object
                x-kubernetes-validations:
                - message: secretName does not apply to a pvc:// uri; remove it
                  rule: '!(has(self.secretName) && has(self.uri) && self.uri.startsWith(''pvc://''))'
              output:
                description: The folder to which results.jsonl is written. Use one folder per batch. Its uri is
                  immutable.
                properties:
                  uri:
                    description: pvc://CLAIM/PATH, or s3://, gs:// or az://BUCKET/PATH.
                    maxLength: 512
                    pattern: ^(pvc://[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*(/[A-Za-z0-9_][-A-Za-z0-9_.+=@]*)*/?|(s3|gs|az)://[a-z0-9][-a-z0-9_.]*(/[A-Za-z0-9_][-A-Za-z0-9_.+=@]*)*/?)$
                    type: string
                  secretName:
                    description: 'A Secret with the bucket''s credentials. Default: workload identity.'
                    maxLength: 253
                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                    type: string
                required:
                - uri
                type: object
                x-kubernetes-validations:
                - message: secretName does not apply to a pvc:// uri; remove it
                  rule: '!(has(self.secretName) && has(self.uri) && self.uri.startsWith(''pvc://''))'
              workers:
                description: 'Number of worker pods. The input lines are sharded among them. Default: 1.'
                maximum: 64
                minimum: 1
                type: integer
              concurrency:
                description: 'Concurrent requests per worker. Default: 16.'
                maximum: 256
                minimum: 1
                type: integer
              onModelChange:
                description: 'What to do if the deployment''s weights, quantization or an adapter change during
                  the batch. Wait pauses the batch. Continue mixes both models'' answers. Default: Wait.'
                enum:
                - Wait
                - Continue
                type: string
              serviceAccountName:
                description: 'ServiceAccount of the workers. Default: the chart''s platform.serviceAccountName.'
                maxLength: 253
                pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                type: string
              imagePullSecrets:
                description: 'Image pull Secrets of the workers. Default: the chart''s platform.imagePullSecrets.'
                items:
                  properties:
                    name:
                      description: Name of a Secret in the pod's namespace.
                      maxLength: 253
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                      type: string
                  required:
                  - name
                  type: object
                maxItems: 16
                type: array
              pod:
                description: Settings of the worker pods, which use no GPU.
                properties:
                  env:
                    description: Environment variables.
                    items:
                      properties:
                        name:
                          description: 'Name of the variable: letters, digits and ''_'', not starting with a digit.'
                          maxLength: 128
                          pattern: ^[A-Za-z_][A-Za-z0-9_]*$
                          type: string
                        value:
                          description: The literal value. $(NAME) is not expanded.
                          maxLength: 4096
                          type: string
                        valueFrom:
                          description: Reads the value from a secretKeyRef or a configMapKeyRef, as in a container.
                          properties:
                            secretKeyRef:
                              properties:
                                name:
                                  description: Name of the Secret or ConfigMap.
                                  maxLength: 253
                                  pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                                  type: string
                                key:
                                  description: 'The key in it: letters, digits, ''-'', ''_'' and ''.''.'
                                  maxLength: 253
                                  pattern: ^[-._a-zA-Z0-9]+$
                                  type: string
                              required:
                              - name
                              - key
                              type: object
                              description: A key of a Secret.
                            configMapKeyRef:
                              properties:
                                name:
                                  description: Name of the Secret or ConfigMap.
                                  maxLength: 253
                                  pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                                  type: string
                                key:
                                  description: 'The key in it: letters, digits, ''-'', ''_'' and ''.''.'
                                  maxLength: 253
                                  pattern: ^[-._a-zA-Z0-9]+$
                                  type: string
                              required:
                              - name
                              - key
                              type: object
                              description: A key of a ConfigMap.
                          type: object
                          x-kubernetes-validations:
                          - message: set one of secretKeyRef and configMapKeyRef
                            rule: has(self.secretKeyRef) != has(self.configMapKeyRef)
                      required:
                      - name
                      type: object
                      x-kubernetes-validations:
                      - message: set value or valueFrom, not both
                        rule: '!(has(self.value) && has(self.valueFrom))'
                      - message: 'name is reserved: the operator sets the variables that choose GPUs, programs and
                          libraries'
                        rule: '!self.name.matches(''^(NVIDIA_.*|CUDA_VISIBLE_DEVICES|CUDA_MPS_.*|LLM_.*|LD_.*|PYTHON.*|PATH|HOME|ENV|BASH_ENV|HF_HUB_OFFLINE|TRANSFORMERS_OFFLINE)$'')'
                      - message: 'name is reserved: variables that name a file, a folder or a plug-in, and those
                          of MPI, are for the chart''s transfers.env and multiNode.env'
                        rule: '!self.name.matches(''^(.*_(DIR|DIRS|DIRECTORY|FILE|HOME|ROOT|PREFIX|PLUGIN|PLUGINS|CA_BUNDLE)|.*PATH|TMPDIR|TMP|TEMP|SSLKEYLOGFILE|NETRC|HOSTALIASES|CC|CXX|HF_.*_CACHE|TRANSFORMERS_CACHE|(OMPI|OPAL|PMIX|PRTE|LWS|OPENSSL|DOCKER_RESOURCE)_.*)$'')'
                    maxItems: 32
                    type: array
                  nodeSelector:
                    additionalProperties:
                      maxLength: 63
                      pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$
                      type: string
                    description: Labels that nodes must have.
                    maxProperties: 32
                    type: object
                  tolerations:
                    description: Tolerations, as in a pod. Pods with a GPU already tolerate nvidia.com/gpu.
                    items:
                      properties:
                        key:
                          description: The taint's key, such as example.com/name.
                          maxLength: 253
                          pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$
                          type: string
                        operator:
                          description: Equal compares the value, and Exists ignores it.
                          enum:
                          - Equal
                          - Exists
                          type: string
                        value:
                          description: The taint's value, in the format of a label value.
                          maxLength: 63
                          pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$
                          type: string
                        effect:
                          description: 'The taint''s effect. Default: any.'
                          enum:
                          - NoSchedule
                          - PreferNoSchedule
                          - NoExecute
                          type: string
                        tolerationSeconds:
                          description: How long a NoExecute taint is tolerated.
                          maximum: 2147483647
                          minimum: 0
                          type: integer
                      type: object
                      x-kubernetes-validations:
                      - message: operator Exists takes no value, and any other needs a key
                        rule: 'has(self.operator) && self.operator == ''Exists'' ? !has(self.value) || self.value
                          == '''' : has(self.key)'
                      - message: tolerationSeconds needs effect NoExecute
                        rule: '!has(self.tolerationSeconds) || (has(self.effect) && self.effect == ''NoExecute'')'
                    maxItems: 32
                    type: array
                  labels:
                    additionalProperties:
                      maxLength: 63
                      pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$
                      type: string
                    description: Extra pod labels.
                    maxProperties: 32
                    type: object
                  annotations:
                    additionalProperties:
                      maxLength: 4096
                      type: string
                    description: Extra pod annotations.
                    maxProperties: 32
                    type: object
                  priorityClassName:
                    description: Name of the pods' PriorityClass.
                    maxLength: 253
                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                    type: string
                  runtimeClassName:
                    description: Name of the pods' RuntimeClass.
                    maxLength: 253
                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                    type: string
                  schedulerName:
                    description: Name of the pods' scheduler.
                    maxLength: 253
                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                    type: string
                  scratch:
                    description: An ephemeral volume for the pod's working directory, instead of the node's disk.
                    properties:
                      storageClassName:
                        description: Name of the volume's StorageClass.
                        maxLength: 253
                        pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                        type: string
                      size:
                        description: 'Size of the volume, such as 200Gi. Default: as planned.'
                        maxLength: 32
                        pattern: ^[0-9]+(\.[0-9]+)?(m|k|M|G|T|P|Ki|Mi|Gi|Ti|Pi)?$
                        type: string
                    required:
                    - storageClassName
                    type: object
                  resources:
                    description: CPU, memory and disk of each worker.
                    properties:
                      requests:
                        properties:
                          cpu:
                            description: CPU, such as 2 or 500m.
                            maxLength: 32
                            minimum: 0
                            pattern: ^[0-9]+(\.[0-9]+)?(m|k|M|G|T|P|Ki|Mi|Gi|Ti|Pi)?$
                            x-kubernetes-int-or-string: true
                          memory:
                            description: Memory, such as 64Gi.
                            maxLength: 32
                            minimum: 0
                            pattern: ^[0-9]+(\.[0-9]+)?(m|k|M|G|T|P|Ki|Mi|Gi|Ti|Pi)?$
                            x-kubernetes-int-or-string: true
                          ephemeral-storage:
                            description: Local disk, such as 200Gi.
                            maxLength: 32
                            minimum: 0
                            pattern: ^[0-9]+(\.[0-9]+)?(m|k|M|G|T|P|Ki|Mi|Gi|Ti|Pi)?$
                            x-kubernetes-int-or-string: true
                        type: object
                        description: Requests for cpu, memory and ephemeral-storage.
                      limits:
                        properties:
                          cpu:
                            description: CPU, such as 2 or 500m.
                            maxLength: 32
                            minimum: 0
                            pattern: ^[0-9]+(\.[0-9]+)?(m|k|M|G|T|P|Ki|Mi|Gi|Ti|Pi)?$
                            x-kubernetes-int-or-string: true
                          memory:
                            description: Memory, such as 64Gi.
                            maxLength: 32
                            minimum: 0
                            pattern: ^[0-9]+(\.[0-9]+)?(m|k|M|G|T|P|Ki|Mi|Gi|Ti|Pi)?$
                            x-kubernetes-int-or-string: true
                          ephemeral-storage:
                            description: Local disk, such as 200Gi.
                            maxLength: 32
                            minimum: 0
                            pattern: ^[0-9]+(\.[0-9]+)?(m|k|M|G|T|P|Ki|Mi|Gi|Ti|Pi)?$
                            x-kubernetes-int-or-string: true
                        type: object
                        description: Limits on cpu, memory and ephemeral-storage.
                    type: object
                    x-kubernetes-validations:
                    - message: requests.cpu must not exceed limits.cpu
                      rule: '!(has(self.requests) && has(self.limits) && has(self.requests.cpu) && has(self.limits.cpu))
                        || !quantity(string(self.requests.cpu)).isGreaterThan(quantity(string(self.limits.cpu)))'
                    - message: requests.memory must not exceed limits.memory
                      rule: '!(has(self.requests) && has(self.limits) && has(self.requests.memory) && has(self.limits.memory))
                        || !quantity(string(self.requests.memory)).isGreaterThan(quantity(string(self.limits.memory)))'
                    - message: requests.ephemeral-storage must not exceed limits.ephemeral-storage
                      rule: '!(has(self.requests) && has(self.limits) && has(self.requests.ephemeral__dash__storage)
                        && has(self.limits.ephemeral__dash__storage)) || !quantity(string(self.requests.ephemeral__dash__storage)).isGreaterThan(quantity(string(self.limits.ephemeral__dash__storage)))'
                type: object
                x-kubernetes-validations:
                - message: nodeSelector has a key that is not a valid Kubernetes label key, such as example.com/name
                  rule: '!has(self.nodeSelector) || self.nodeSelector.all(key, key.size() <= 253 && key.matches(''^([a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$''))'
                - message: labels has a key that is not a valid Kubernetes label key, such as example.com/name
                  rule: '!has(self.labels) || self.labels.all(key, key.size() <= 253 && key.matches(''^([a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$''))'
                - message: annotations has a key that is not a valid Kubernetes label key, such as example.com/name
                  rule: '!has(self.annotations) || self.annotations.all(key, key.size() <= 253 && key.matches(''^([a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$''))'
                - message: annotations must not hold keys that add devices, volumes or images, such as cdi.k8s.io/*;
                    ask for GPUs in spec.gpu
                  rule: '!has(self.annotations) || !self.annotations.exists(key, key.matches(''^(([^/]*[.])?(cdi[.]k8s[.]io|nri[.]io|noderesource[.]dev|devices[.]gke[.]io)(/.*)?|io[.]kubernetes[.]cri-o[.]Devices|sidecar[.]istio[.]io/(proxyImage|userVolume|userVolumeMount))$''))'
                - message: 'labels must not hold llmoperator.dev/*, app.kubernetes.io/managed-by or app.kubernetes.io/component:
                    the operator sets those'
                  rule: '!has(self.labels) || !self.labels.exists(key, key.startsWith(''llmoperator.dev/'') || key
                    in [''app.kubernetes.io/managed-by'', ''app.kubernetes.io/component''])'
            required:
            - deployment
            - input
            - output
            type: object
            x-kubernetes-validations:
            - message: deployment cannot be changed; make a new LLMBatchJob
              rule: self.deployment == oldSelf.deployment
            - message: input.uri cannot be changed; make a new LLMBatchJob
              rule: self.input.uri == oldSelf.input.uri
            - message: output.uri cannot be changed; make a new LLMBatchJob
              rule: self.output.uri == oldSelf.output.uri
          status:
            properties:
              observedGeneration:
                description: 'The metadata.generation that the conditions describe. Default: -1.'
                type: integer
              phase:
                description: A one-word summary for people. Programs should read the conditions.
                maxLength: 128
                type: string
              conditions:
                description: 'Standard Kubernetes conditions. Ready, Reconciling and Stalled follow kstatus: exactly
                  one of them is true.'
                items:
                  properties:
                    type:
                      description: What the condition is about, such as Ready.
                      maxLength: 128
                      type: string
                    status:
                      description: Whether it holds.
                      enum:
                      - 'True'
                      - 'False'
                      - Unknown
                      type: string
                    reason:
                      description: The cause, as one CamelCase word for programs.
                      maxLength: 128
                      type: string
                    message:
                      description: The cause and any fix, for people.
                      maxLength: 4096
                      type: string
                    lastTransitionTime:
                      description: When `status` last changed.
                      format: date-time
                      maxLength: 40
                      type: string
                    observedGeneration:
                      description: The metadata.generation that it describes.
                      maximum: 9007199254740992
                      minimum: 0
                      type: integer
                  required:
                  - type
                  - status
                  - reason
                  - message
                  - lastTransitionTime
                  - observedGeneration
                  type: object
                maxItems: 32
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              progress:
                description: Progress of the batch. It counts only lines whose results are stored, and is exact
                  once the batch is Ready.
                properties:
                  total:
                    description: Non-blank lines in the input.
                    maximum: 9007199254740992
                    minimum: 0
                    type: integer
                  done:
                    description: Lines with a result, the failed ones included.
                    maximum: 9007199254740992
                    minimum: 0
                    type: integer
                  failed:
                    description: Lines whose result is an error.
                    maximum: 9007199254740992
                    minimum: 0
                    type: integer
                  promptTokens:
                    description: Prompt tokens of the answered lines.
                    maximum: 9007199254740992
                    minimum: 0
                    type: integer
                  completionTokens:
                    description: Output tokens of the answered lines.
                    maximum: 9007199254740992
                    minimum: 0
                    type: integer
                  revisions:
                    description: The deployment's revisions that answered, up to 32.
                    items:
                      maxLength: 253
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                      type: string
                    maxItems: 32
                    type: array
                required:
                - total
                - done
                - failed
                - promptTokens
                - completionTokens
                type: object
              progressAt:
                description: When `progress` last changed.
                format: date-time
                maxLength: 40
                type: string
              finishedAt:
                description: Set once all results are in the output.
                format: date-time
                maxLength: 40
                type: string
              target:
                description: Internal, may change. The revision to which the workers send requests.
                properties:
                  revision:
                    description: The deployment's active revision. A canary gets no batch requests.
                    maxLength: 253
                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                    type: string
                  modelNames:
                    description: The names that a line may give as `model`.
                    items:
                      maxLength: 128
                      type: string
                    maxItems: 64
                    type: array
                  model:
                    description: Digest of the weights and their quantization.
                    maxLength: 128
                    type: string
                  adapters:
                    description: The revision's LoRA adapters.
                    items:
                      properties:
                        name:
                          description: The adapter's name in the deployment's spec.adapters.
                          maxLength: 128
                          type: string
                        content:
                          description: Digest of its files.
                          maxLength: 128
                          type: string
                      required:
                      - name
                      - content
                      type: object
                    maxItems: 32
                    type: array
                required:
                - revision
                - modelNames
                - model
                type: object
              job:
                description: Internal, may change. Retry state of the workers' Job.
                properties:
                  attempt:
                    description: Number of the current attempt, which is part of the Job's name.
                    maximum: 9007199254740992
                    minimum: 0
                    type: integer
                  settings:
                    description: Digest of the settings with which the attempt started.
                    maxLength: 128
                    type: string
                  failures:
                    description: 'Failures that count towards the retry limit. Default: 0.'
                    maximum: 9007199254740992
                    minimum: 0
                    type: integer
                  setbacks:
                    description: 'Failures plus interruptions. Each doubles the backoff. Default: 0.'
                    maximum: 9007199254740992
                    minimum: 0
                    type: integer
                  failure:
                    properties:
                      reason:
                        description: The cause, as one CamelCase word.
                        maxLength: 128
                        type: string
                      message:
                        description: The cause and any fix, for people.
                        maxLength: 4096
                        type: string
                      retry:
                        description: Whether a retry might succeed with nothing changed.
                        type: boolean
                      log:
                        description: The last log lines.
                        items:
                          maxLength: 512
                          type: string
                        maxItems: 40
                        type: array
                    required:
                    - reason
                    - message
                    - retry
                    type: object
                    description: The latest failure.
                  retryAt:
                    description: When the next attempt is due.
                    format: date-time
                    maxLength: 40
                    type: string
                  waiting:
                    description: 'Whether the attempt has ended and the next has not begun. Default: false.'
                    type: boolean
                  roomFrom:
                    description: What is being deleted from the full store before the next attempt.
                    maxLength: 128
                    type: string
                required:
                - attempt
                - settings
                type: object
              log:
                description: The last log lines of the worker that failed.
                items:
                  maxLength: 512
                  type: string
                maxItems: 40
                type: array
            type: object
            default:
              observedGeneration: -1
        required:
        - spec
        type: object
        x-kubernetes-validations:
        - message: 'metadata.name also names pods: use at most 63 lower-case letters, digits and hyphens'
          rule: self.metadata.name.matches('^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$')
