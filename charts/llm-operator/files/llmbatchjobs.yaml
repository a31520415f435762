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
        description: Sends each line of a file to an LLMDeployment, once, and stores the answers.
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
                description: The LLMDeployment in this namespace that answers.
                maxLength: 63
                pattern: ^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$
                type: string
              input:
                description: A JSON Lines file in OpenAI's batch format.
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
                description: A folder for this batch alone, which gets results.jsonl.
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
                description: 'Pods that share the lines. Default: 1.'
                maximum: 64
                minimum: 1
                type: integer
              concurrency:
                description: 'Requests that each worker has open at once. Default: 16.'
                maximum: 256
                minimum: 1
                type: integer
              onModelChange:
                description: 'For when the deployment comes to serve other weights, another quantization or a changed
                  adapter. Wait stops the batch. Continue mixes both models'' answers. Default: Wait.'
                enum:
                - Wait
                - Continue
                type: string
              serviceAccountName:
                description: 'Default: the chart''s.'
                maxLength: 253
                pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                type: string
              imagePullSecrets:
                description: 'Default: the chart''s.'
                items:
                  properties:
                    name:
                      maxLength: 253
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                      type: string
                  required:
                  - name
                  type: object
                maxItems: 16
                type: array
              pod:
                description: Settings of the workers' pods, which take no GPU.
                properties:
                  env:
                    description: Environment variables.
                    items:
                      properties:
                        name:
                          maxLength: 128
                          pattern: ^[A-Za-z_][A-Za-z0-9_]*$
                          type: string
                        value:
                          description: 'Taken literally: $(NAME) is not expanded.'
                          maxLength: 4096
                          type: string
                        valueFrom:
                          properties:
                            secretKeyRef:
                              properties:
                                name:
                                  maxLength: 253
                                  pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                                  type: string
                                key:
                                  maxLength: 253
                                  pattern: ^[-._a-zA-Z0-9]+$
                                  type: string
                              required:
                              - name
                              - key
                              type: object
                            configMapKeyRef:
                              properties:
                                name:
                                  maxLength: 253
                                  pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                                  type: string
                                key:
                                  maxLength: 253
                                  pattern: ^[-._a-zA-Z0-9]+$
                                  type: string
                              required:
                              - name
                              - key
                              type: object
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
                    description: Pods with a GPU already tolerate nvidia.com/gpu.
                    items:
                      properties:
                        key:
                          maxLength: 253
                          pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$
                          type: string
                        operator:
                          enum:
                          - Equal
                          - Exists
                          type: string
                        value:
                          maxLength: 63
                          pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$
                          type: string
                        effect:
                          enum:
                          - NoSchedule
                          - PreferNoSchedule
                          - NoExecute
                          type: string
                        tolerationSeconds:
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
                    description: Added to the pods.
                    maxProperties: 32
                    type: object
                  annotations:
                    additionalProperties:
                      maxLength: 4096
                      type: string
                    description: Added to the pods.
                    maxProperties: 32
                    type: object
                  priorityClassName:
                    description: As in a pod.
                    maxLength: 253
                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                    type: string
                  runtimeClassName:
                    description: As in a pod.
                    maxLength: 253
                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                    type: string
                  schedulerName:
                    description: As in a pod.
                    maxLength: 253
                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                    type: string
                  scratch:
                    description: A volume of its own for the pod's working folder, in place of the node's disk.
                    properties:
                      storageClassName:
                        description: Its class.
                        maxLength: 253
                        pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                        type: string
                      size:
                        description: 'Default: as planned.'
                        maxLength: 32
                        pattern: ^[0-9]+(\.[0-9]+)?(m|k|M|G|T|P|Ki|Mi|Gi|Ti|Pi)?$
                        type: string
                    required:
                    - storageClassName
                    type: object
                  resources:
                    description: Of one worker.
                    properties:
                      requests:
                        properties:
                          cpu:
                            description: Such as 2 or 500m.
                            maxLength: 32
                            minimum: 0
                            pattern: ^[0-9]+(\.[0-9]+)?(m|k|M|G|T|P|Ki|Mi|Gi|Ti|Pi)?$
                            x-kubernetes-int-or-string: true
                          memory:
                            description: Such as 64Gi.
                            maxLength: 32
                            minimum: 0
                            pattern: ^[0-9]+(\.[0-9]+)?(m|k|M|G|T|P|Ki|Mi|Gi|Ti|Pi)?$
                            x-kubernetes-int-or-string: true
                          ephemeral-storage:
                            description: Such as 200Gi.
                            maxLength: 32
                            minimum: 0
                            pattern: ^[0-9]+(\.[0-9]+)?(m|k|M|G|T|P|Ki|Mi|Gi|Ti|Pi)?$
                            x-kubernetes-int-or-string: true
                        type: object
                      limits:
                        properties:
                          cpu:
                            description: Such as 2 or 500m.
                            maxLength: 32
                            minimum: 0
                            pattern: ^[0-9]+(\.[0-9]+)?(m|k|M|G|T|P|Ki|Mi|Gi|Ti|Pi)?$
                            x-kubernetes-int-or-string: true
                          memory:
                            description: Such as 64Gi.
                            maxLength: 32
                            minimum: 0
                            pattern: ^[0-9]+(\.[0-9]+)?(m|k|M|G|T|P|Ki|Mi|Gi|Ti|Pi)?$
                            x-kubernetes-int-or-string: true
                          ephemeral-storage:
                            description: Such as 200Gi.
                            maxLength: 32
                            minimum: 0
                            pattern: ^[0-9]+(\.[0-9]+)?(m|k|M|G|T|P|Ki|Mi|Gi|Ti|Pi)?$
                            x-kubernetes-int-or-string: true
                        type: object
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
                description: 'The generation that the conditions describe. Default: -1.'
                type: integer
              phase:
                description: A word for people; programs read the conditions.
                maxLength: 128
                type: string
              conditions:
                items:
                  properties:
                    type:
                      maxLength: 128
                      type: string
                    status:
                      enum:
                      - 'True'
                      - 'False'
                      - Unknown
                      type: string
                    reason:
                      maxLength: 128
                      type: string
                    message:
                      maxLength: 4096
                      type: string
                    lastTransitionTime:
                      format: date-time
                      maxLength: 40
                      type: string
                    observedGeneration:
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
                description: Counts only lines whose results are stored. Exact once the batch is Ready.
                properties:
                  total:
                    description: Lines of the input that are not blank.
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
                    description: Of the lines that were answered.
                    maximum: 9007199254740992
                    minimum: 0
                    type: integer
                  completionTokens:
                    description: Of their answers.
                    maximum: 9007199254740992
                    minimum: 0
                    type: integer
                  revisions:
                    description: Those that answered, up to 32.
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
                description: The revision that the workers send to.
                properties:
                  revision:
                    description: The one in service. A canary gets no lines.
                    maxLength: 253
                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                    type: string
                  modelNames:
                    description: What a line may give as `model`.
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
                    items:
                      properties:
                        name:
                          description: As in the deployment's spec.adapters.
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
                description: The attempts at one Job.
                properties:
                  attempt:
                    description: Part of the Job's name.
                    maximum: 9007199254740992
                    minimum: 0
                    type: integer
                  settings:
                    description: Digest of what the attempt was started with.
                    maxLength: 128
                    type: string
                  failures:
                    description: 'Those that count towards the limit. Default: 0.'
                    maximum: 9007199254740992
                    minimum: 0
                    type: integer
                  setbacks:
                    description: 'Failures and interruptions. Each doubles the wait. Default: 0.'
                    maximum: 9007199254740992
                    minimum: 0
                    type: integer
                  failure:
                    properties:
                      reason:
                        maxLength: 128
                        type: string
                      message:
                        maxLength: 4096
                        type: string
                      retry:
                        description: Whether the same Job might succeed with nothing changed.
                        type: boolean
                      log:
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
                    description: The latest one.
                  retryAt:
                    format: date-time
                    maxLength: 40
                    type: string
                  waiting:
                    description: 'The attempt has ended, and the next has not begun. Default: false.'
                    type: boolean
                  roomFrom:
                    description: What is removed from the full store before the next attempt.
                    maxLength: 128
                    type: string
                required:
                - attempt
                - settings
                type: object
              log:
                description: The last lines from the worker that failed.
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
