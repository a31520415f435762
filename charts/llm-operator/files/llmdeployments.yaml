# Generated from llm_operator.api by `make generate`. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: llmdeployments.llmoperator.dev
  annotations:
    helm.sh/resource-policy: keep
spec:
  group: llmoperator.dev
  names:
    kind: LLMDeployment
    plural: llmdeployments
    singular: llmdeployment
    shortNames:
    - llm
  scope: Namespaced
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
      scale:
        specReplicasPath: .spec.replicas
        statusReplicasPath: .status.replicas
        labelSelectorPath: .status.selector
    additionalPrinterColumns:
    - name: Ready
      jsonPath: .status.conditions[?(@.type=="Ready")].status
      type: string
    - name: Phase
      jsonPath: .status.phase
      type: string
    - name: Replicas
      jsonPath: .status.readyReplicas
      type: integer
    - name: Backend
      jsonPath: .status.plan.backend
      type: string
    - name: GPU
      jsonPath: .status.plan.gpu.product
      type: string
    - name: MIG
      jsonPath: .status.plan.gpu.migProfile
      type: string
    - name: GPUs
      jsonPath: .status.plan.gpu.count
      type: integer
    - name: Model
      jsonPath: .spec.model.uri
      type: string
      priority: 1
    - name: URL
      jsonPath: .status.url
      type: string
      priority: 1
    - name: Age
      jsonPath: .metadata.creationTimestamp
      type: date
    - name: Message
      jsonPath: .status.conditions[?(@.type=="Ready")].message
      type: string
      priority: 1
    schema:
      openAPIV3Schema:
        description: A language model, built once and served behind a Service of the same name.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            properties:
              model:
                description: Files in the Hugging Face format, with safetensors weights.
                properties:
                  uri:
                    description: 'hf://ORG/NAME, or a folder: pvc://CLAIM/PATH, or s3://, gs:// or az://BUCKET/PATH.'
                    maxLength: 512
                    pattern: ^(hf://[A-Za-z0-9_][-A-Za-z0-9_.]*(/[A-Za-z0-9_][-A-Za-z0-9_.]*)?/?|pvc://[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*(/[A-Za-z0-9_][-A-Za-z0-9_.+=@]*)*/?|(s3|gs|az)://[a-z0-9][-a-z0-9_.]*(/[A-Za-z0-9_][-A-Za-z0-9_.+=@]*)*/?)$
                    type: string
                  revision:
                    description: 'Branch, tag or commit on the hub, pinned when first read. Default: main.'
                    maxLength: 128
                    pattern: ^[A-Za-z0-9_][-A-Za-z0-9_./]*$
                    type: string
                  secretName:
                    description: A Secret with a hub token under HF_TOKEN, or with a bucket's credentials.
                    maxLength: 253
                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                    type: string
                required:
                - uri
                type: object
                x-kubernetes-validations:
                - message: revision applies only to an hf:// uri; remove it
                  rule: self.uri.startsWith('hf://') || !has(self.revision)
                - message: secretName does not apply to a pvc:// uri; remove it
                  rule: '!(has(self.secretName) && has(self.uri) && self.uri.startsWith(''pvc://''))'
              backend:
                description: 'auto is the first of tensorrt, pytorch and vllm that fits. Default: auto.'
                enum:
                - auto
                - tensorrt
                - pytorch
                - vllm
                - cpu
                type: string
              image:
                description: Runtime image, from those that the chart allows.
                maxLength: 512
                pattern: ^[a-zA-Z0-9][-a-zA-Z0-9._/:@]*$
                type: string
              engine:
                description: A change here means a new build.
                properties:
                  dtype:
                    description: 'Type of the weights and activations. auto follows the model and the backend. Default:
                      auto.'
                    enum:
                    - auto
                    - float16
                    - bfloat16
                    - float32
                    type: string
                  maxSeqLen:
                    description: 'Tokens of prompt plus answer. Default: the model''s own, at most 8192, or at most
                      32768 where the chosen GPU has room. For an encoder-decoder, tokens of each, and by default
                      at most 1024.'
                    maximum: 16777216
                    minimum: 16
                    type: integer
                  maxBatchSize:
                    description: 'Requests that run at once. Default: 64, up to 256 where the chosen GPU has room,
                      and 8 on the CPU.'
                    maximum: 4096
                    minimum: 1
                    type: integer
                  maxBeamWidth:
                    description: 'Widest beam search that a request may ask for. Default: 1.'
                    maximum: 16
                    minimum: 1
                    type: integer
                  quantization:
                    description: Left out, the model is built as published.
                    properties:
                      format:
                        description: Of the weights. The cpu backend takes int8_wo.
                        enum:
                        - fp8
                        - int8_sq
                        - int8_wo
                        - int4_wo
                        - int4_awq
                        - w4a8_awq
                        - nvfp4
                        type: string
                      kvCache:
                        description: 'Of the KV cache. Default: 16 bits.'
                        enum:
                        - fp8
                        - int8
                        type: string
                      groupSize:
                        description: 'Weights that share a scale in int4_awq and w4a8_awq. Default: 128.'
                        enum:
                        - 64
                        - 128
                        type: integer
                      calibration:
                        description: The text from which a quantization takes its scales. It should resemble real
                          requests.
                        properties:
                          uri:
                            description: 'On a claim or in a bucket: JSON Lines, a JSON array or plain text. Default:
                              a built-in text.'
                            maxLength: 512
                            pattern: ^(pvc://[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*(/[A-Za-z0-9_][-A-Za-z0-9_.+=@]*)*/?|(s3|gs|az)://[a-z0-9][-a-z0-9_.]*(/[A-Za-z0-9_][-A-Za-z0-9_.+=@]*)*/?)$
                            type: string
                          secretName:
                            description: 'A Secret with the bucket''s credentials. Default: workload identity.'
                            maxLength: 253
                            pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                            type: string
                          samples:
                            description: 'Most samples to use. Default: 512.'
                            maximum: 8192
                            minimum: 1
                            type: integer
                        type: object
                        x-kubernetes-validations:
                        - message: secretName does not apply to a pvc:// uri; remove it
                          rule: '!(has(self.secretName) && has(self.uri) && self.uri.startsWith(''pvc://''))'
                      excludeLayers:
                        description: Layers to keep in 16 bits, as patterns such as model.layers.0.*.
                        items:
                          maxLength: 128
                          pattern: ^[A-Za-z0-9_.*]+$
                          type: string
                        maxItems: 64
                        type: array
                    type: object
                    x-kubernetes-validations:
                    - message: set format, kvCache or both
                      rule: has(self.format) || has(self.kvCache)
                    - message: groupSize applies only to the formats int4_awq and w4a8_awq; remove it
                      rule: '!has(self.groupSize) || (has(self.format) && self.format.endsWith(''_awq''))'
                  lora:
                    description: 'The adapters that an engine can take. Default: these defaults, as soon as there
                      is an adapter.'
                    properties:
                      maxRank:
                        description: 'The largest `r`. Default: 64.'
                        maximum: 512
                        minimum: 1
                        type: integer
                      targetModules:
                        description: 'In PEFT''s names. Default: all.'
                        items:
                          enum:
                          - q_proj
                          - k_proj
                          - v_proj
                          - o_proj
                          - gate_proj
                          - up_proj
                          - down_proj
                          type: string
                        maxItems: 7
                        type: array
                    type: object
                  extraArgs:
                    description: Further flags for the build programs. Flags that the operator sets, or that name
                      a path, are refused.
                    properties:
                      convert:
                        description: For convert_checkpoint.py.
                        items:
                          maxLength: 256
                          type: string
                        maxItems: 64
                        type: array
                      quantize:
                        description: For quantize.py.
                        items:
                          maxLength: 256
                          type: string
                        maxItems: 64
                        type: array
                      build:
                        description: For trtllm-build.
                        items:
                          maxLength: 256
                          type: string
                        maxItems: 64
                        type: array
                    type: object
                type: object
              gpu:
                description: What is left out is planned.
                properties:
                  products:
                    description: Values of nvidia.com/gpu.product to choose from, in order of preference.
                    items:
                      maxLength: 63
                      pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$
                      type: string
                    maxItems: 16
                    type: array
                  partition:
                    description: 'Shared is a time-sliced or MPS share, which Auto never takes. Default: Auto.'
                    enum:
                    - Auto
                    - Whole
                    - MIG
                    - Shared
                    type: string
                  migProfile:
                    description: Such as 3g.40gb.
                    maxLength: 32
                    pattern: ^[0-9]+g\.[0-9]+gb([-+.][a-z.]*[a-z])?$
                    type: string
                  tensorParallel:
                    description: GPUs that share each layer.
                    maximum: 64
                    minimum: 1
                    type: integer
                  pipelineParallel:
                    description: Stages that the layers are split into.
                    maximum: 64
                    minimum: 1
                    type: integer
                  nvlink:
                    description: 'Whether the GPUs of a replica must be linked. No effect on one GPU. Default: Preferred.'
                    enum:
                    - Preferred
                    - Required
                    - Ignored
                    type: string
                  fallbackSeconds:
                    description: 'When no pod of a plan was scheduled for this long, try the next best. Default:
                      1800.'
                    maximum: 2147483647
                    minimum: 1
                    type: integer
                type: object
                x-kubernetes-validations:
                - message: migProfile contradicts partition Whole; remove one
                  rule: '!(has(self.migProfile) && has(self.partition) && self.partition == ''Whole'')'
                - message: 'tensorParallel and pipelineParallel must be 1 on MIG or Shared: a pod takes one slice
                    or share'
                  rule: '!(has(self.migProfile) || (has(self.partition) && self.partition in [''MIG'', ''Shared'']))
                    || ((!has(self.tensorParallel) || self.tensorParallel == 1) && (!has(self.pipelineParallel)
                    || self.pipelineParallel == 1))'
              objective:
                description: The mean load on one replica, and the mean times to keep under it.
                properties:
                  inputTokens:
                    description: 'Of a prompt. Default: 512.'
                    maximum: 8388608
                    minimum: 1
                    type: integer
                  outputTokens:
                    description: 'Of an answer. Default: 256.'
                    maximum: 8388608
                    minimum: 1
                    type: integer
                  concurrency:
                    description: 'Requests that run at once. Default: 8.'
                    maximum: 4096
                    minimum: 1
                    type: integer
                  ttftMs:
                    description: Longest time to the first token of a prompt alone.
                    exclusiveMinimum: true
                    maximum: 1000000000
                    type: number
                    minimum: 0
                  loadedTtftMs:
                    description: Longest mean time to the first token when `concurrency` clients start together.
                    exclusiveMinimum: true
                    maximum: 1000000000
                    type: number
                    minimum: 0
                  tpotMs:
                    description: Longest time per output token.
                    exclusiveMinimum: true
                    maximum: 1000000000
                    type: number
                    minimum: 0
                type: object
              adapters:
                items:
                  description: A LoRA adapter in PEFT's format.
                  properties:
                    uri:
                      description: 'hf://ORG/NAME, or a folder: pvc://CLAIM/PATH, or s3://, gs:// or az://BUCKET/PATH.'
                      maxLength: 512
                      pattern: ^(hf://[A-Za-z0-9_][-A-Za-z0-9_.]*(/[A-Za-z0-9_][-A-Za-z0-9_.]*)?/?|pvc://[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*(/[A-Za-z0-9_][-A-Za-z0-9_.+=@]*)*/?|(s3|gs|az)://[a-z0-9][-a-z0-9_.]*(/[A-Za-z0-9_][-A-Za-z0-9_.+=@]*)*/?)$
                      type: string
                    revision:
                      description: 'Branch, tag or commit on the hub, pinned when first read. Default: main.'
                      maxLength: 128
                      pattern: ^[A-Za-z0-9_][-A-Za-z0-9_./]*$
                      type: string
                    secretName:
                      description: A Secret with a hub token under HF_TOKEN, or with a bucket's credentials.
                      maxLength: 253
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                      type: string
                    name:
                      description: Requests ask for it as DEPLOYMENT:NAME.
                      maxLength: 63
                      pattern: ^[A-Za-z0-9][-A-Za-z0-9_.]*$
                      type: string
                  required:
                  - uri
                  - name
                  type: object
                  x-kubernetes-validations:
                  - message: revision applies only to an hf:// uri; remove it
                    rule: self.uri.startsWith('hf://') || !has(self.revision)
                  - message: secretName does not apply to a pvc:// uri; remove it
                    rule: '!(has(self.secretName) && has(self.uri) && self.uri.startsWith(''pvc://''))'
                maxItems: 32
                type: array
              serving:
                description: A change here starts new pods on the same engine.
                properties:
                  modelNames:
                    description: Names that requests may give as `model`, besides the resource's own.
                    items:
                      maxLength: 128
                      pattern: ^[A-Za-z0-9][-A-Za-z0-9_./]*$
                      type: string
                    maxItems: 16
                    type: array
                  kvCacheFraction:
                    description: 'Share of the GPU memory left after loading that the KV cache takes. Default: 0.9.'
                    maximum: 0.98
                    minimum: 0.05
                    type: number
                  prefixCache:
                    description: 'Reuse the KV cache of a prompt''s known beginning. Default: true.'
                    type: boolean
                  chunkedPrefill:
                    description: 'Read long prompts in pieces, between other requests'' tokens. Default: true.'
                    type: boolean
                  cudaGraphs:
                    description: 'Replay decoding steps as CUDA graphs. Default: false.'
                    type: boolean
                  maxQueue:
                    description: 'Requests that may wait per replica; further ones get a 429. Default: 256.'
                    maximum: 100000
                    minimum: 0
                    type: integer
                  stallSeconds:
                    description: 'An engine that has work and makes no step for this long is restarted. Default:
                      120.'
                    maximum: 3600
                    minimum: 5
                    type: integer
                  defaults:
                    description: Used where a request says nothing.
                    properties:
                      temperature:
                        description: 'Default: 1, or 0 for an encoder-decoder. 0 is greedy.'
                        maximum: 2
                        minimum: 0
                        type: number
                      topP:
                        description: 'Default: 1.'
                        exclusiveMinimum: true
                        maximum: 1
                        type: number
                        minimum: 0
                      topK:
                        description: 'Default: 0, no limit.'
                        maximum: 1024
                        minimum: 0
                        type: integer
                      maxTokens:
                        description: 'Default: the rest of the context.'
                        maximum: 16777216
                        minimum: 1
                        type: integer
                      beamWidth:
                        description: 'Default: 1, no beam search.'
                        maximum: 16
                        minimum: 1
                        type: integer
                      sourceLanguage:
                        description: For translation, such as en_XX or en.
                        maxLength: 32
                        pattern: ^[A-Za-z][-A-Za-z0-9_]*$
                        type: string
                      targetLanguage:
                        description: Likewise.
                        maxLength: 32
                        pattern: ^[A-Za-z][-A-Za-z0-9_]*$
                        type: string
                    type: object
                  extraArgs:
                    description: Further tritonserver flags. Those that set ports, paths or models are refused.
                    items:
                      maxLength: 256
                      type: string
                    maxItems: 64
                    type: array
                type: object
              replicas:
                description: 'Default: 1.'
                maximum: 10000
                minimum: 0
                type: integer
              autoscaling:
                description: Makes a HorizontalPodAutoscaler for each revision.
                properties:
                  minReplicas:
                    description: 'Fewest replicas. 0 needs the gateway, which wakes the deployment. Default: 1.'
                    maximum: 10000
                    minimum: 0
                    type: integer
                  maxReplicas:
                    description: Most replicas.
                    maximum: 10000
                    minimum: 1
                    type: integer
                  metrics:
                    description: 'Default: Concurrency at 75% of what one replica can run at once.'
                    items:
                      description: A target per replica.
                      properties:
                        type:
                          description: 'Concurrency: requests running and queued. KVCache: percent of the cache
                            in use. CPU: percent of the pod''s request.'
                          enum:
                          - Concurrency
                          - KVCache
                          - CPU
                          type: string
                        target:
                          description: The mean per replica to keep.
                          maximum: 100000
                          minimum: 1
                          type: integer
                      required:
                      - type
                      - target
                      type: object
                      x-kubernetes-validations:
                      - message: target of KVCache is a percentage, and must be below 100
                        rule: self.type != 'KVCache' || self.target < 100
                    maxItems: 4
                    type: array
                  scaleDownSeconds:
                    description: 'How long the load must stay low before a replica is given up. Default: 600.'
                    maximum: 3600
                    minimum: 0
                    type: integer
                  idleSeconds:
                    description: 'With minReplicas 0, all pods stop after this long without work. Default: 900.'
                    maximum: 604800
                    minimum: 10
                    type: integer
                required:
                - maxReplicas
                type: object
                x-kubernetes-validations:
                - message: minReplicas must not exceed maxReplicas
                  rule: '!has(self.minReplicas) || self.minReplicas <= self.maxReplicas'
                - message: idleSeconds needs minReplicas 0; set that, or remove idleSeconds
                  rule: '!has(self.idleSeconds) || (has(self.minReplicas) && self.minReplicas == 0)'
              rollout:
                properties:
                  strategy:
                    description: 'Recreate stops the old pods first, and so needs no spare GPU. Default: BlueGreen.'
                    enum:
                    - BlueGreen
                    - Canary
                    - Recreate
                    type: string
                  canary:
                    description: The steps, and the bounds past which the new revision is rolled back.
                    properties:
                      steps:
                        description: 'Default: weights 10 and 50.'
                        items:
                          properties:
                            weight:
                              description: Percent of the gateway's requests. The Service goes by the number of
                                pods, and gives at most half.
                              maximum: 99
                              minimum: 1
                              type: integer
                            pauseSeconds:
                              description: 'How long the step is watched. Default: 300.'
                              maximum: 604800
                              minimum: 0
                              type: integer
                          required:
                          - weight
                          type: object
                        maxItems: 16
                        type: array
                      maxErrorRate:
                        description: 'Share of the requests that may fail. Default: 0.05.'
                        maximum: 1
                        minimum: 0
                        type: number
                      maxTtftMs:
                        description: Mean time to the first token.
                        exclusiveMinimum: true
                        maximum: 1000000000
                        type: number
                        minimum: 0
                      maxTpotMs:
                        description: Mean time per output token.
                        exclusiveMinimum: true
                        maximum: 1000000000
                        type: number
                        minimum: 0
                    type: object
                  gate:
                    description: The answers that a new revision must give before it takes traffic.
                    properties:
                      dataset:
                        description: JSON Lines, each with `prompt` or `messages`, and `expected`.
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
                      metric:
                        description: 'Scores one answer from 0 to 1. The mean counts. Default: Contains.'
                        enum:
                        - ExactMatch
                        - Contains
                        - ChrF
                        type: string
                      minScore:
                        description: The lowest score that passes.
                        maximum: 1
                        minimum: 0
                        type: number
                      maxDrop:
                        description: How far the score may be below that of the revision in service.
                        maximum: 1
                        minimum: 0
                        type: number
                      maxTokens:
                        description: 'Of each answer. Default: 128.'
                        maximum: 65536
                        minimum: 1
                        type: integer
                    required:
                    - dataset
                    type: object
                    x-kubernetes-validations:
                    - message: set minScore, maxDrop or both, or the gate would pass everything
                      rule: has(self.minScore) || has(self.maxDrop)
                type: object
                x-kubernetes-validations:
                - message: canary needs strategy Canary; set that, or remove canary
                  rule: '!has(self.canary) || (has(self.strategy) && self.strategy == ''Canary'')'
                - message: gate.maxDrop contradicts strategy Recreate, which stops the revision to compare with;
                    use minScore
                  rule: '!(has(self.strategy) && self.strategy == ''Recreate'' && has(self.gate) && has(self.gate.maxDrop))'
              gateway:
                description: For requests through the gateway. A change starts no pod, and status.gateway shows
                  when it is in effect.
                properties:
                  cache:
                    description: Answers a deterministic request from Redis when it comes again.
                    properties:
                      ttlSeconds:
                        description: 'How long an answer is kept. Default: 300.'
                        maximum: 2592000
                        minimum: 1
                        type: integer
                    type: object
                  filter:
                    description: Refuses prompts and cuts off answers.
                    properties:
                      denyPatterns:
                        description: RE2 expressions. Begin one with (?i) to ignore case.
                        items:
                          maxLength: 512
                          minLength: 1
                          type: string
                        maxItems: 64
                        type: array
                      moderation:
                        description: 'Also ask the platform''s moderation endpoint. Default: false.'
                        type: boolean
                      holdCharacters:
                        description: 'A stream is held back by this much, so that no part of a match this long is
                          sent. Default: 128.'
                        maximum: 4096
                        minimum: 1
                        type: integer
                    type: object
                    x-kubernetes-validations:
                    - message: each of denyPatterns must be valid RE2, which has no lookaround or backreference,
                        and must not match an empty text
                      rule: '!has(self.denyPatterns) || self.denyPatterns.all(pattern, !''''.matches(pattern))'
                type: object
              peers:
                items:
                  description: Pods that may call the deployment with no key. A change starts no pod.
                  properties:
                    namespace:
                      description: 'Default: the deployment''s own.'
                      maxLength: 63
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?)?$
                      type: string
                    podLabels:
                      additionalProperties:
                        maxLength: 63
                        pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$
                        type: string
                      description: 'Labels that the pods must have. Default: every pod there.'
                      maxProperties: 16
                      type: object
                    ports:
                      description: 'TCP ports of the serving pods. Default: 8080, 8000 and 8001, to which the Service
                        leads. Metrics are on 8081 and 8002.'
                      items:
                        maximum: 65535
                        minimum: 1
                        type: integer
                      maxItems: 16
                      minItems: 1
                      type: array
                  type: object
                  x-kubernetes-validations:
                  - message: podLabels has a key that is not a valid Kubernetes label key, such as example.com/name
                    rule: '!has(self.podLabels) || self.podLabels.all(key, key.size() <= 253 && key.matches(''^([a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$''))'
                maxItems: 32
                type: array
              store:
                description: Holds weights and engines. What is left out comes from the chart.
                properties:
                  uri:
                    description: pvc://CLAIM/PATH, or s3://, gs:// or az://BUCKET/PATH. A missing claim is created,
                      ReadWriteMany.
                    maxLength: 256
                    pattern: ^(pvc://[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*(/[A-Za-z0-9_][-A-Za-z0-9_.+=@]*)*/?|(s3|gs|az)://[a-z0-9][-a-z0-9_.]*(/[A-Za-z0-9_][-A-Za-z0-9_.+=@]*)*/?)$
                    type: string
                  secretName:
                    description: 'A Secret with the bucket''s credentials. Default: workload identity.'
                    maxLength: 253
                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                    type: string
                  storageClassName:
                    description: Class of a claim that is created.
                    maxLength: 253
                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                    type: string
                  size:
                    description: Size of a claim that is created.
                    maxLength: 32
                    pattern: ^[0-9]+(\.[0-9]+)?(m|k|M|G|T|P|Ki|Mi|Gi|Ti|Pi)?$
                    type: string
                  retentionSeconds:
                    description: How long an unused engine and its weights are kept.
                    maximum: 2147483647
                    minimum: 0
                    type: integer
                type: object
              serviceAccountName:
                description: 'For every pod. Default: the chart''s.'
                maxLength: 253
                pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                type: string
              imagePullSecrets:
                description: 'For every pod. Default: the chart''s.'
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
                description: Settings of the serving pods. `env` goes to the server container.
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
                    properties:
                      server:
                        description: Replaces the planned amounts. GPUs are set in spec.gpu.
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
                      frontend:
                        description: Replaces the planned amounts. GPUs are set in spec.gpu.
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
              build:
                description: Settings of the Jobs. They also get spec.pod's tolerations, and its runtimeClassName
                  unless set here.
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
                    description: For the quantize and build Jobs.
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
                  timeoutSeconds:
                    description: 'Longest run of one Job. Waiting for a node does not count. Default: 14400.'
                    maximum: 604800
                    minimum: 1
                    type: integer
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
              suspend:
                description: 'Stops all pods and GPU Jobs, and keeps the engine. Default: false.'
                type: boolean
            required:
            - model
            type: object
            x-kubernetes-validations:
            - message: set replicas or autoscaling, not both
              rule: '!(has(self.replicas) && has(self.autoscaling))'
            - message: objective contradicts backend cpu, whose speed is not estimated; remove one
              rule: '!(has(self.objective) && has(self.backend) && self.backend == ''cpu'')'
            - message: two adapters have the same name; rename one
              rule: '!has(self.adapters) || self.adapters.all(a, self.adapters.exists_one(b, b.name == a.name))'
            - message: serving.defaults.beamWidth must not exceed engine.maxBeamWidth; raise that
              rule: '!(has(self.serving) && has(self.serving.defaults) && has(self.serving.defaults.beamWidth))
                || self.serving.defaults.beamWidth <= (has(self.engine) && has(self.engine.maxBeamWidth) ? self.engine.maxBeamWidth
                : 1)'
            - message: gpu contradicts backend cpu; remove one
              rule: '!(has(self.gpu) && has(self.backend) && self.backend == ''cpu'')'
            - message: autoscaling on KVCache contradicts backend cpu, which has no cache of a fixed size; use Concurrency
              rule: '!(has(self.backend) && self.backend == ''cpu'' && has(self.autoscaling) && has(self.autoscaling.metrics)
                && self.autoscaling.metrics.exists(m, m.type == ''KVCache''))'
            - message: pod and build may have 32 tolerations between them, because Jobs get both
              rule: '!(has(self.pod) && has(self.pod.tolerations) && has(self.build) && has(self.build.tolerations))
                || self.pod.tolerations.size() + self.build.tolerations.size() <= 32'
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
              url:
                description: Base URL of the OpenAI API, inside the cluster.
                maxLength: 4096
                type: string
              replicas:
                maximum: 9007199254740992
                minimum: 0
                type: integer
              readyReplicas:
                maximum: 9007199254740992
                minimum: 0
                type: integer
              selector:
                description: Selects the pods in service.
                maxLength: 4096
                type: string
              engine:
                properties:
                  name:
                    maxLength: 253
                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                    type: string
                required:
                - name
                type: object
                description: The LLMEngine in service.
              revision:
                description: The revision in service.
                maxLength: 253
                pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                type: string
              proven:
                description: 'That revision has had a ready pod. Default: false.'
                type: boolean
              offer:
                description: What the revision in service takes, which an edit under way does not change.
                properties:
                  models:
                    description: The names that requests may give.
                    items:
                      maxLength: 4096
                      type: string
                    maxItems: 2048
                    type: array
                  concurrency:
                    description: Requests that one replica runs at once.
                    maximum: 9007199254740992
                    minimum: 0
                    type: integer
                  maxQueue:
                    maximum: 9007199254740992
                    minimum: 0
                    type: integer
                  maxSeqLen:
                    maximum: 9007199254740992
                    minimum: 0
                    type: integer
                  maxTokens:
                    description: For a request that sets none.
                    maximum: 9007199254740992
                    minimum: 0
                    type: integer
                  greedy:
                    description: 'A request that sets no temperature gets 0. Default: false.'
                    type: boolean
                required:
                - models
                - concurrency
                - maxQueue
                - maxSeqLen
                type: object
              gateway:
                description: 'What the gateway applies: spec.gateway, or the last good settings while that cannot
                  be used.'
                properties:
                  cache:
                    description: Answers a deterministic request from Redis when it comes again.
                    properties:
                      ttlSeconds:
                        description: 'How long an answer is kept. Default: 300.'
                        maximum: 2592000
                        minimum: 1
                        type: integer
                    type: object
                  filter:
                    description: A content filter. Reading one compiles nothing.
                    properties:
                      denyPatterns:
                        description: RE2 expressions. Begin one with (?i) to ignore case.
                        items:
                          maxLength: 512
                          minLength: 1
                          type: string
                        maxItems: 64
                        type: array
                      moderation:
                        description: 'Also ask the platform''s moderation endpoint. Default: false.'
                        type: boolean
                      holdCharacters:
                        description: 'A stream is held back by this much, so that no part of a match this long is
                          sent. Default: 128.'
                        maximum: 4096
                        minimum: 1
                        type: integer
                    type: object
                  blocked:
                    description: 'No settings were accepted yet, so requests are refused. Default: false.'
                    type: boolean
                type: object
              idle:
                description: 'That revision is scaled to zero until it is woken. Default: false.'
                type: boolean
              activity:
                description: What scale to zero goes by, besides the requests, which only the pods know of.
                properties:
                  at:
                    description: When it was last woken, asked to wake, or given a new revision.
                    format: date-time
                    maxLength: 40
                    type: string
                  wake:
                    description: Digest of the wake annotation that was last acted on.
                    maxLength: 128
                    type: string
                  wokenAt:
                    description: Set from a wake until a pod is ready.
                    format: date-time
                    maxLength: 40
                    type: string
                required:
                - at
                type: object
              source:
                description: Digest of the spec.model that `model` describes.
                maxLength: 128
                type: string
              pin:
                description: Keeps the pinned model through edits of the calibration uri.
                properties:
                  model:
                    description: Digest of spec.model and the replan annotation.
                    maxLength: 128
                    type: string
                  source:
                    description: '`status.source` when the model was pinned.'
                    maxLength: 128
                    type: string
                required:
                - model
                - source
                type: object
              model:
                description: A model pinned to its content.
                properties:
                  content:
                    description: The hub's commit, or a digest of the names, sizes and times of the files in a folder.
                    maxLength: 64
                    pattern: ^[0-9a-f]{40,64}$
                    type: string
                  facts:
                    description: The shape and size of a model, from config.json and the safetensors headers.
                    properties:
                      architecture:
                        maxLength: 80
                        pattern: ^[A-Za-z0-9_.-]+$
                        type: string
                      dtype:
                        description: Of the tensors that are not quantized.
                        enum:
                        - float32
                        - float16
                        - bfloat16
                        type: string
                      dtypeUnknown:
                        description: 'No header was read and config.json names no type, so `dtype` is an upper bound.
                          Default: false.'
                        type: boolean
                      declaredDtype:
                        description: The type that config.json asks for, where the tensors are float32.
                        enum:
                        - float16
                        - bfloat16
                        type: string
                      layers:
                        maximum: 2147483647
                        minimum: 1
                        type: integer
                      hiddenSize:
                        maximum: 2147483647
                        minimum: 1
                        type: integer
                      intermediateSize:
                        maximum: 2147483647
                        minimum: 1
                        type: integer
                      attentionHeads:
                        maximum: 2147483647
                        minimum: 1
                        type: integer
                      kvHeads:
                        maximum: 2147483647
                        minimum: 1
                        type: integer
                      headSize:
                        maximum: 2147483647
                        minimum: 1
                        type: integer
                      vocabSize:
                        maximum: 2147483647
                        minimum: 1
                        type: integer
                      maxPositions:
                        description: The longest sequence in tokens, RoPE scaling included.
                        maximum: 2147483647
                        minimum: 1
                        type: integer
                      declaredPositions:
                        description: config.json's `max_position_embeddings`, where `maxPositions` exceeds it.
                        maximum: 2147483647
                        minimum: 1
                        type: integer
                      parameters:
                        description: 'Absent if unknown. Default: 0.'
                        maximum: 9007199254740992
                        minimum: 0
                        type: integer
                      tiedEmbeddings:
                        type: boolean
                      weightBytes:
                        description: 'Size of the published weights. Absent if unknown. Default: 0.'
                        maximum: 9007199254740992
                        minimum: 0
                        type: integer
                      unloadedBytes:
                        description: 'The part of them that no server loads, such as multi-token prediction layers.
                          Default: 0.'
                        maximum: 9007199254740992
                        minimum: 0
                        type: integer
                      needsRemoteCode:
                        description: 'Only the repository''s own Python reads config.json. Default: false.'
                        type: boolean
                      encoderLayers:
                        description: 'Set for an encoder-decoder model; `layers` are the decoder''s. Default: 0.'
                        maximum: 9007199254740992
                        minimum: 0
                        type: integer
                      takesImages:
                        type: boolean
                      visionParameters:
                        description: 'The part of `parameters` that reads images. Default: 0.'
                        maximum: 9007199254740992
                        minimum: 0
                        type: integer
                      experts:
                        maximum: 9007199254740992
                        minimum: 0
                        type: integer
                      activeExperts:
                        description: 'Experts that one token passes through. Default: 0.'
                        maximum: 9007199254740992
                        minimum: 0
                        type: integer
                      expertSize:
                        description: Intermediate size of one expert.
                        maximum: 2147483647
                        minimum: 1
                        type: integer
                      sharedExpertSize:
                        description: 'Intermediate size of the experts that every token uses. Default: 0.'
                        maximum: 9007199254740992
                        minimum: 0
                        type: integer
                      denseLayers:
                        description: 'Layers without experts, in a model that has experts. Default: 0.'
                        maximum: 9007199254740992
                        minimum: 0
                        type: integer
                      latentSize:
                        description: 'Latent attention: values cached per token and layer.'
                        maximum: 2147483647
                        minimum: 1
                        type: integer
                      queryLatentSize:
                        maximum: 2147483647
                        minimum: 1
                        type: integer
                      ropeScaling:
                        maxLength: 80
                        pattern: ^[A-Za-z0-9_.-]+$
                        type: string
                      slidingWindow:
                        maximum: 2147483647
                        minimum: 1
                        type: integer
                      windowPattern:
                        description: Whether each layer's attention is sliding (S) or full (F). The pattern repeats.
                        maxLength: 128
                        pattern: ^[SF]+$
                        type: string
                      publishedQuantization:
                        description: The `quant_method`, `modelopt`, or `undeclared` if only the tensors show one.
                        maxLength: 80
                        pattern: ^[A-Za-z0-9_.-]+$
                        type: string
                      publishedFormat:
                        description: Such as `fp8`, `nvfp4` or `int4`.
                        maxLength: 80
                        pattern: ^[A-Za-z0-9_.-]+$
                        type: string
                      publishedBits:
                        maximum: 2147483647
                        minimum: 1
                        type: integer
                      publishedGroupSize:
                        description: Weights of a row that share a scale.
                        maximum: 2147483647
                        minimum: 1
                        type: integer
                      publishedBlockSize:
                        description: Side of a square that shares a scale.
                        maximum: 2147483647
                        minimum: 1
                        type: integer
                      publishedLayout:
                        description: Where it departs from its method's plain layout, such as `desc_act=true`.
                        items:
                          maxLength: 64
                          type: string
                        maxItems: 8
                        type: array
                      publishedKvCache:
                        description: The KV cache format that a ModelOpt checkpoint was calibrated for.
                        maxLength: 80
                        pattern: ^[A-Za-z0-9_.-]+$
                        type: string
                      amendments:
                        description: What the fetch rewrites or adds in a model's files, each as a digest of the
                          result.
                        properties:
                          rope:
                            description: Settings in config.json that transformers 4 would misread.
                            maxLength: 16
                            pattern: ^[0-9a-f]+$
                            type: string
                          ropeLayout:
                            description: RoPE by layer type with the default values, on which only vLLM fails.
                            maxLength: 16
                            pattern: ^[0-9a-f]+$
                            type: string
                          tokenizer:
                            description: Tokenizer settings that transformers 4 would misread.
                            maxLength: 16
                            pattern: ^[0-9a-f]+$
                            type: string
                          quantization:
                            description: ModelOpt's hf_quant_config.json.
                            maxLength: 16
                            pattern: ^[0-9a-f]+$
                            type: string
                          chatTemplates:
                            description: The files in additional_chat_templates.
                            maxLength: 16
                            pattern: ^[0-9a-f]+$
                            type: string
                        type: object
                    required:
                    - architecture
                    - dtype
                    - layers
                    - hiddenSize
                    - intermediateSize
                    - attentionHeads
                    - kvHeads
                    - headSize
                    - vocabSize
                    - maxPositions
                    - tiedEmbeddings
                    type: object
                  version:
                    description: 'Of the inspection. After an upgrade, an older one is repeated. Default: 1.'
                    maximum: 2147483647
                    minimum: 1
                    type: integer
                  calibration:
                    description: Digest of the samples in the user's own calibration file.
                    maxLength: 64
                    pattern: ^[0-9a-f]{64}$
                    type: string
                required:
                - content
                - facts
                type: object
              inspection:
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
              adapters:
                items:
                  properties:
                    name:
                      maxLength: 63
                      pattern: ^[A-Za-z0-9][-A-Za-z0-9_.]*$
                      type: string
                    source:
                      description: Digest of all that has it fetched and checked again when it changes.
                      maxLength: 128
                      type: string
                    progress:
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
                    stored:
                      description: What an adapter Job reports, once it has checked the adapter against the base
                        model.
                      properties:
                        key:
                          maxLength: 64
                          pattern: ^[0-9a-f]{64}$
                          type: string
                        rank:
                          maximum: 2147483647
                          minimum: 1
                          type: integer
                        modules:
                          items:
                            enum:
                            - q_proj
                            - k_proj
                            - v_proj
                            - o_proj
                            - gate_proj
                            - up_proj
                            - down_proj
                            type: string
                          maxItems: 7
                          type: array
                      required:
                      - key
                      - rank
                      - modules
                      type: object
                    storedAt:
                      format: date-time
                      maxLength: 40
                      type: string
                  required:
                  - name
                  - source
                  type: object
                maxItems: 32
                type: array
              plan:
                description: How and where the model runs. It changes only with an edit that bears on it.
                properties:
                  backend:
                    enum:
                    - tensorrt
                    - pytorch
                    - vllm
                    - cpu
                    type: string
                  backendReason:
                    description: Why `auto` passed over the backends before it.
                    maxLength: 4096
                    type: string
                  image:
                    maxLength: 512
                    pattern: ^[a-zA-Z0-9][-a-zA-Z0-9._/:@]*$
                    type: string
                  engine:
                    description: spec.engine with every choice made.
                    properties:
                      dtype:
                        enum:
                        - float16
                        - bfloat16
                        - float32
                        type: string
                      maxSeqLen:
                        maximum: 2147483647
                        minimum: 1
                        type: integer
                      maxBatchSize:
                        maximum: 2147483647
                        minimum: 1
                        type: integer
                      maxBeamWidth:
                        maximum: 2147483647
                        minimum: 1
                        type: integer
                      maxNumTokens:
                        description: Most tokens in one forward pass.
                        maximum: 2147483647
                        minimum: 1
                        type: integer
                      quantization:
                        description: Left out, the model is built as published.
                        properties:
                          format:
                            description: Of the weights. The cpu backend takes int8_wo.
                            enum:
                            - fp8
                            - int8_sq
                            - int8_wo
                            - int4_wo
                            - int4_awq
                            - w4a8_awq
                            - nvfp4
                            type: string
                          kvCache:
                            description: 'Of the KV cache. Default: 16 bits.'
                            enum:
                            - fp8
                            - int8
                            type: string
                          groupSize:
                            description: 'Weights that share a scale in int4_awq and w4a8_awq. Default: 128.'
                            enum:
                            - 64
                            - 128
                            type: integer
                          calibration:
                            description: The text from which a quantization takes its scales. It should resemble
                              real requests.
                            properties:
                              uri:
                                description: 'On a claim or in a bucket: JSON Lines, a JSON array or plain text.
                                  Default: a built-in text.'
                                maxLength: 512
                                pattern: ^(pvc://[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*(/[A-Za-z0-9_][-A-Za-z0-9_.+=@]*)*/?|(s3|gs|az)://[a-z0-9][-a-z0-9_.]*(/[A-Za-z0-9_][-A-Za-z0-9_.+=@]*)*/?)$
                                type: string
                              secretName:
                                description: 'A Secret with the bucket''s credentials. Default: workload identity.'
                                maxLength: 253
                                pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                                type: string
                              samples:
                                description: 'Most samples to use. Default: 512.'
                                maximum: 8192
                                minimum: 1
                                type: integer
                            type: object
                            x-kubernetes-validations:
                            - message: secretName does not apply to a pvc:// uri; remove it
                              rule: '!(has(self.secretName) && has(self.uri) && self.uri.startsWith(''pvc://''))'
                          excludeLayers:
                            description: Layers to keep in 16 bits, as patterns such as model.layers.0.*.
                            items:
                              maxLength: 128
                              pattern: ^[A-Za-z0-9_.*]+$
                              type: string
                            maxItems: 64
                            type: array
                        type: object
                        x-kubernetes-validations:
                        - message: set format, kvCache or both
                          rule: has(self.format) || has(self.kvCache)
                        - message: groupSize applies only to the formats int4_awq and w4a8_awq; remove it
                          rule: '!has(self.groupSize) || (has(self.format) && self.format.endsWith(''_awq''))'
                      lora:
                        description: 'The adapters that an engine can take. Default: these defaults, as soon as
                          there is an adapter.'
                        properties:
                          maxRank:
                            description: 'The largest `r`. Default: 64.'
                            maximum: 512
                            minimum: 1
                            type: integer
                          targetModules:
                            description: 'In PEFT''s names. Default: all.'
                            items:
                              enum:
                              - q_proj
                              - k_proj
                              - v_proj
                              - o_proj
                              - gate_proj
                              - up_proj
                              - down_proj
                              type: string
                            maxItems: 7
                            type: array
                        type: object
                      extraArgs:
                        description: Further flags for the build programs. Flags that the operator sets, or that
                          name a path, are refused.
                        properties:
                          convert:
                            description: For convert_checkpoint.py.
                            items:
                              maxLength: 256
                              type: string
                            maxItems: 64
                            type: array
                          quantize:
                            description: For quantize.py.
                            items:
                              maxLength: 256
                              type: string
                            maxItems: 64
                            type: array
                          build:
                            description: For trtllm-build.
                            items:
                              maxLength: 256
                              type: string
                            maxItems: 64
                            type: array
                        type: object
                      amendments:
                        description: Of the model's files that it is made from.
                        properties:
                          rope:
                            description: Settings in config.json that transformers 4 would misread.
                            maxLength: 16
                            pattern: ^[0-9a-f]+$
                            type: string
                          ropeLayout:
                            description: RoPE by layer type with the default values, on which only vLLM fails.
                            maxLength: 16
                            pattern: ^[0-9a-f]+$
                            type: string
                          tokenizer:
                            description: Tokenizer settings that transformers 4 would misread.
                            maxLength: 16
                            pattern: ^[0-9a-f]+$
                            type: string
                          quantization:
                            description: ModelOpt's hf_quant_config.json.
                            maxLength: 16
                            pattern: ^[0-9a-f]+$
                            type: string
                          chatTemplates:
                            description: The files in additional_chat_templates.
                            maxLength: 16
                            pattern: ^[0-9a-f]+$
                            type: string
                        type: object
                      buildFlags:
                        description: Enabled in trtllm-build, for speed.
                        items:
                          enum:
                          - multiple_profiles
                          - reduce_fusion
                          - user_buffer
                          type: string
                        maxItems: 3
                        type: array
                      buildVersion:
                        description: 'Raised where today''s build gives other bytes than before. Default: 1.'
                        maximum: 2147483647
                        minimum: 1
                        type: integer
                    required:
                    - dtype
                    - maxSeqLen
                    - maxBatchSize
                    - maxBeamWidth
                    - maxNumTokens
                    type: object
                  gpu:
                    description: 'The GPUs of one replica: `count` in each of its pods.'
                    properties:
                      product:
                        description: The card, without a MIG or sharing suffix.
                        maxLength: 63
                        pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$
                        type: string
                      kind:
                        enum:
                        - Whole
                        - MIG
                        - TimeSliced
                        - MPS
                        - vGPU
                        type: string
                      resource:
                        maxLength: 128
                        type: string
                      migProfile:
                        maxLength: 63
                        pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$
                        type: string
                      count:
                        maximum: 2147483647
                        minimum: 1
                        type: integer
                      computeCapability:
                        description: 90 stands for 9.0.
                        maximum: 9007199254740992
                        minimum: 0
                        type: integer
                      pool:
                        description: One of the chart's gpuPools. Pods then require only its selector.
                        maxLength: 253
                        pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                        type: string
                      nodeSelector:
                        additionalProperties:
                          maxLength: 63
                          pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$
                          type: string
                        description: The labels that tell nodes with these GPUs from others.
                        maxProperties: 32
                        type: object
                      nodeRequirements:
                        description: Such as the least driver.
                        items:
                          properties:
                            key:
                              maxLength: 4096
                              type: string
                            operator:
                              enum:
                              - Gt
                              - NotIn
                              - DoesNotExist
                              type: string
                            values:
                              items:
                                maxLength: 63
                                pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$
                                type: string
                              maxItems: 64
                              type: array
                          required:
                          - key
                          - operator
                          type: object
                        maxItems: 8
                        type: array
                      tolerations:
                        description: The pool's.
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
                      tensorParallel:
                        maximum: 2147483647
                        minimum: 1
                        type: integer
                      pipelineParallel:
                        maximum: 2147483647
                        minimum: 1
                        type: integer
                      nvlink:
                        description: Whether every pair of the pod's GPUs is linked.
                        enum:
                        - Guaranteed
                        - BestEffort
                        - None
                        type: string
                      nvlinkAssumed:
                        description: 'No label gives the links of this SXM board, so pods require none. Default:
                          false.'
                        type: boolean
                      nodes:
                        description: 'Above 1, a replica is a LeaderWorkerSet''s group of so many pods. Default:
                          1.'
                        maximum: 64
                        minimum: 1
                        type: integer
                    required:
                    - product
                    - kind
                    - resource
                    - count
                    - computeCapability
                    - nodeSelector
                    - tensorParallel
                    - pipelineParallel
                    - nvlink
                    type: object
                  calibration:
                    description: For the quantize Job, which holds the whole model.
                    properties:
                      product:
                        description: The card, without a MIG or sharing suffix.
                        maxLength: 63
                        pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$
                        type: string
                      kind:
                        enum:
                        - Whole
                        - MIG
                        - TimeSliced
                        - MPS
                        - vGPU
                        type: string
                      resource:
                        maxLength: 128
                        type: string
                      migProfile:
                        maxLength: 63
                        pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$
                        type: string
                      count:
                        maximum: 2147483647
                        minimum: 1
                        type: integer
                      computeCapability:
                        description: 90 stands for 9.0.
                        maximum: 9007199254740992
                        minimum: 0
                        type: integer
                      pool:
                        description: One of the chart's gpuPools. Pods then require only its selector.
                        maxLength: 253
                        pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                        type: string
                      nodeSelector:
                        additionalProperties:
                          maxLength: 63
                          pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$
                          type: string
                        description: The labels that tell nodes with these GPUs from others.
                        maxProperties: 32
                        type: object
                      nodeRequirements:
                        description: Such as the least driver.
                        items:
                          properties:
                            key:
                              maxLength: 4096
                              type: string
                            operator:
                              enum:
                              - Gt
                              - NotIn
                              - DoesNotExist
                              type: string
                            values:
                              items:
                                maxLength: 63
                                pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$
                                type: string
                              maxItems: 64
                              type: array
                          required:
                          - key
                          - operator
                          type: object
                        maxItems: 8
                        type: array
                      tolerations:
                        description: The pool's.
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
                    required:
                    - product
                    - kind
                    - resource
                    - count
                    - computeCapability
                    - nodeSelector
                    type: object
                  memory:
                    description: Memory per GPU; for the cpu backend, per pod.
                    properties:
                      weightsMiB:
                        maximum: 9007199254740992
                        minimum: 0
                        type: integer
                      runtimeMiB:
                        maximum: 9007199254740992
                        minimum: 0
                        type: integer
                      kvCacheMiB:
                        maximum: 9007199254740992
                        minimum: 0
                        type: integer
                      availableMiB:
                        maximum: 9007199254740992
                        minimum: 0
                        type: integer
                    required:
                    - weightsMiB
                    - runtimeMiB
                    - kvCacheMiB
                    - availableMiB
                    type: object
                  host:
                    description: What the pods need besides GPUs.
                    properties:
                      buildMemoryMiB:
                        maximum: 9007199254740992
                        minimum: 0
                        type: integer
                      serverMemoryMiB:
                        maximum: 9007199254740992
                        minimum: 0
                        type: integer
                      quantizeMemoryMiB:
                        maximum: 9007199254740992
                        minimum: 0
                        type: integer
                      adapterMemoryMiB:
                        description: 'What each adapter adds to a server. Default: 0.'
                        maximum: 9007199254740992
                        minimum: 0
                        type: integer
                      adapterDiskMiB:
                        description: 'What each adapter adds to a server''s scratch space. Default: 0.'
                        maximum: 9007199254740992
                        minimum: 0
                        type: integer
                      frontendWorkers:
                        description: 'Processes that stream the tokens of a full batch. Default: 1.'
                        maximum: 2147483647
                        minimum: 1
                        type: integer
                      frontendMillicores:
                        description: 'The frontend''s CPU request. Default: 500.'
                        maximum: 2147483647
                        minimum: 1
                        type: integer
                      serverCpuLimitFactor:
                        description: 'Set under a quota on limits.cpu: a serving container''s limit over its request.'
                        maximum: 2147483647
                        minimum: 1
                        type: integer
                      buildCpuLimitFactor:
                        description: The same for the quantize and build Jobs.
                        maximum: 2147483647
                        minimum: 1
                        type: integer
                      servedMiB:
                        description: 'What a server reads from the store. Default: 0.'
                        maximum: 9007199254740992
                        minimum: 0
                        type: integer
                      scratchMiB:
                        description: Disk that a build needs while it runs.
                        maximum: 9007199254740992
                        minimum: 0
                        type: integer
                      storeMiB:
                        description: The weights, a calibrated checkpoint and the engine together.
                        maximum: 9007199254740992
                        minimum: 0
                        type: integer
                    required:
                    - buildMemoryMiB
                    - serverMemoryMiB
                    - scratchMiB
                    - storeMiB
                    type: object
                  estimate:
                    description: Absent where the hardware's speed is not known.
                    properties:
                      ttftMs:
                        description: Time to the first token of one prompt alone.
                        type: number
                      loadedTtftMs:
                        description: Time to the first token at the concurrency.
                        type: number
                      tpotMs:
                        description: Time per output token at the concurrency.
                        type: number
                      tokensPerSecond:
                        description: Output tokens of all requests together, at the concurrency.
                        type: number
                    required:
                    - ttftMs
                    - tpotMs
                    - tokensPerSecond
                    type: object
                  noEstimate:
                    description: Why a plan with GPUs has no estimate.
                    maxLength: 4096
                    type: string
                  concurrency:
                    description: Requests that one replica can run at once.
                    maximum: 9007199254740992
                    minimum: 0
                    type: integer
                  scalingConcurrency:
                    description: Takes its place in the default autoscaling target, if the default batch has grown.
                    maximum: 2147483647
                    minimum: 1
                    type: integer
                  kvCacheTokens:
                    description: 'Set on a shared GPU: the KV cache''s cap.'
                    maximum: 9007199254740992
                    minimum: 0
                    type: integer
                  node:
                    description: Set when the store's claim is ReadWriteOnce.
                    maxLength: 253
                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                    type: string
                required:
                - backend
                - image
                - engine
                - memory
                - host
                - concurrency
                type: object
              planned:
                description: What the plan was made from, so that only a relevant edit makes a new one.
                properties:
                  choice:
                    maxLength: 128
                    type: string
                  context:
                    maxLength: 128
                    type: string
                  madeAt:
                    format: date-time
                    maxLength: 40
                    type: string
                  engine:
                    description: The LLMEngine that the spec needs, if it has a plan.
                    maxLength: 253
                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                    type: string
                  passedOver:
                    description: GPUs on which no pod was scheduled in time.
                    items:
                      maxLength: 4096
                      type: string
                    maxItems: 64
                    type: array
                required:
                - choice
                - context
                - madeAt
                type: object
              served:
                description: The plan in service while an edit is on its way, so that undoing the edit builds nothing.
                properties:
                  choice:
                    maxLength: 128
                    type: string
                  plan:
                    description: How and where the model runs. It changes only with an edit that bears on it.
                    properties:
                      backend:
                        enum:
                        - tensorrt
                        - pytorch
                        - vllm
                        - cpu
                        type: string
                      backendReason:
                        description: Why `auto` passed over the backends before it.
                        maxLength: 4096
                        type: string
                      image:
                        maxLength: 512
                        pattern: ^[a-zA-Z0-9][-a-zA-Z0-9._/:@]*$
                        type: string
                      engine:
                        description: spec.engine with every choice made.
                        properties:
                          dtype:
                            enum:
                            - float16
                            - bfloat16
                            - float32
                            type: string
                          maxSeqLen:
                            maximum: 2147483647
                            minimum: 1
                            type: integer
                          maxBatchSize:
                            maximum: 2147483647
                            minimum: 1
                            type: integer
                          maxBeamWidth:
                            maximum: 2147483647
                            minimum: 1
                            type: integer
                          maxNumTokens:
                            description: Most tokens in one forward pass.
                            maximum: 2147483647
                            minimum: 1
                            type: integer
                          quantization:
                            description: Left out, the model is built as published.
                            properties:
                              format:
                                description: Of the weights. The cpu backend takes int8_wo.
                                enum:
                                - fp8
                                - int8_sq
                                - int8_wo
                                - int4_wo
                                - int4_awq
                                - w4a8_awq
                                - nvfp4
                                type: string
                              kvCache:
                                description: 'Of the KV cache. Default: 16 bits.'
                                enum:
                                - fp8
                                - int8
                                type: string
                              groupSize:
                                description: 'Weights that share a scale in int4_awq and w4a8_awq. Default: 128.'
                                enum:
                                - 64
                                - 128
                                type: integer
                              calibration:
                                description: The text from which a quantization takes its scales. It should resemble
                                  real requests.
                                properties:
                                  uri:
                                    description: 'On a claim or in a bucket: JSON Lines, a JSON array or plain text.
                                      Default: a built-in text.'
                                    maxLength: 512
                                    pattern: ^(pvc://[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*(/[A-Za-z0-9_][-A-Za-z0-9_.+=@]*)*/?|(s3|gs|az)://[a-z0-9][-a-z0-9_.]*(/[A-Za-z0-9_][-A-Za-z0-9_.+=@]*)*/?)$
                                    type: string
                                  secretName:
                                    description: 'A Secret with the bucket''s credentials. Default: workload identity.'
                                    maxLength: 253
                                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                                    type: string
                                  samples:
                                    description: 'Most samples to use. Default: 512.'
                                    maximum: 8192
                                    minimum: 1
                                    type: integer
                                type: object
                                x-kubernetes-validations:
                                - message: secretName does not apply to a pvc:// uri; remove it
                                  rule: '!(has(self.secretName) && has(self.uri) && self.uri.startsWith(''pvc://''))'
                              excludeLayers:
                                description: Layers to keep in 16 bits, as patterns such as model.layers.0.*.
                                items:
                                  maxLength: 128
                                  pattern: ^[A-Za-z0-9_.*]+$
                                  type: string
                                maxItems: 64
                                type: array
                            type: object
                            x-kubernetes-validations:
                            - message: set format, kvCache or both
                              rule: has(self.format) || has(self.kvCache)
                            - message: groupSize applies only to the formats int4_awq and w4a8_awq; remove it
                              rule: '!has(self.groupSize) || (has(self.format) && self.format.endsWith(''_awq''))'
                          lora:
                            description: 'The adapters that an engine can take. Default: these defaults, as soon
                              as there is an adapter.'
                            properties:
                              maxRank:
                                description: 'The largest `r`. Default: 64.'
                                maximum: 512
                                minimum: 1
                                type: integer
                              targetModules:
                                description: 'In PEFT''s names. Default: all.'
                                items:
                                  enum:
                                  - q_proj
                                  - k_proj
                                  - v_proj
                                  - o_proj
                                  - gate_proj
                                  - up_proj
                                  - down_proj
                                  type: string
                                maxItems: 7
                                type: array
                            type: object
                          extraArgs:
                            description: Further flags for the build programs. Flags that the operator sets, or
                              that name a path, are refused.
                            properties:
                              convert:
                                description: For convert_checkpoint.py.
                                items:
                                  maxLength: 256
                                  type: string
                                maxItems: 64
                                type: array
                              quantize:
                                description: For quantize.py.
                                items:
                                  maxLength: 256
                                  type: string
                                maxItems: 64
                                type: array
                              build:
                                description: For trtllm-build.
                                items:
                                  maxLength: 256
                                  type: string
                                maxItems: 64
                                type: array
                            type: object
                          amendments:
                            description: Of the model's files that it is made from.
                            properties:
                              rope:
                                description: Settings in config.json that transformers 4 would misread.
                                maxLength: 16
                                pattern: ^[0-9a-f]+$
                                type: string
                              ropeLayout:
                                description: RoPE by layer type with the default values, on which only vLLM fails.
                                maxLength: 16
                                pattern: ^[0-9a-f]+$
                                type: string
                              tokenizer:
                                description: Tokenizer settings that transformers 4 would misread.
                                maxLength: 16
                                pattern: ^[0-9a-f]+$
                                type: string
                              quantization:
                                description: ModelOpt's hf_quant_config.json.
                                maxLength: 16
                                pattern: ^[0-9a-f]+$
                                type: string
                              chatTemplates:
                                description: The files in additional_chat_templates.
                                maxLength: 16
                                pattern: ^[0-9a-f]+$
                                type: string
                            type: object
                          buildFlags:
                            description: Enabled in trtllm-build, for speed.
                            items:
                              enum:
                              - multiple_profiles
                              - reduce_fusion
                              - user_buffer
                              type: string
                            maxItems: 3
                            type: array
                          buildVersion:
                            description: 'Raised where today''s build gives other bytes than before. Default: 1.'
                            maximum: 2147483647
                            minimum: 1
                            type: integer
                        required:
                        - dtype
                        - maxSeqLen
                        - maxBatchSize
                        - maxBeamWidth
                        - maxNumTokens
                        type: object
                      gpu:
                        description: 'The GPUs of one replica: `count` in each of its pods.'
                        properties:
                          product:
                            description: The card, without a MIG or sharing suffix.
                            maxLength: 63
                            pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$
                            type: string
                          kind:
                            enum:
                            - Whole
                            - MIG
                            - TimeSliced
                            - MPS
                            - vGPU
                            type: string
                          resource:
                            maxLength: 128
                            type: string
                          migProfile:
                            maxLength: 63
                            pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$
                            type: string
                          count:
                            maximum: 2147483647
                            minimum: 1
                            type: integer
                          computeCapability:
                            description: 90 stands for 9.0.
                            maximum: 9007199254740992
                            minimum: 0
                            type: integer
                          pool:
                            description: One of the chart's gpuPools. Pods then require only its selector.
                            maxLength: 253
                            pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                            type: string
                          nodeSelector:
                            additionalProperties:
                              maxLength: 63
                              pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$
                              type: string
                            description: The labels that tell nodes with these GPUs from others.
                            maxProperties: 32
                            type: object
                          nodeRequirements:
                            description: Such as the least driver.
                            items:
                              properties:
                                key:
                                  maxLength: 4096
                                  type: string
                                operator:
                                  enum:
                                  - Gt
                                  - NotIn
                                  - DoesNotExist
                                  type: string
                                values:
                                  items:
                                    maxLength: 63
                                    pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$
                                    type: string
                                  maxItems: 64
                                  type: array
                              required:
                              - key
                              - operator
                              type: object
                            maxItems: 8
                            type: array
                          tolerations:
                            description: The pool's.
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
                          tensorParallel:
                            maximum: 2147483647
                            minimum: 1
                            type: integer
                          pipelineParallel:
                            maximum: 2147483647
                            minimum: 1
                            type: integer
                          nvlink:
                            description: Whether every pair of the pod's GPUs is linked.
                            enum:
                            - Guaranteed
                            - BestEffort
                            - None
                            type: string
                          nvlinkAssumed:
                            description: 'No label gives the links of this SXM board, so pods require none. Default:
                              false.'
                            type: boolean
                          nodes:
                            description: 'Above 1, a replica is a LeaderWorkerSet''s group of so many pods. Default:
                              1.'
                            maximum: 64
                            minimum: 1
                            type: integer
                        required:
                        - product
                        - kind
                        - resource
                        - count
                        - computeCapability
                        - nodeSelector
                        - tensorParallel
                        - pipelineParallel
                        - nvlink
                        type: object
                      calibration:
                        description: For the quantize Job, which holds the whole model.
                        properties:
                          product:
                            description: The card, without a MIG or sharing suffix.
                            maxLength: 63
                            pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$
                            type: string
                          kind:
                            enum:
                            - Whole
                            - MIG
                            - TimeSliced
                            - MPS
                            - vGPU
                            type: string
                          resource:
                            maxLength: 128
                            type: string
                          migProfile:
                            maxLength: 63
                            pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$
                            type: string
                          count:
                            maximum: 2147483647
                            minimum: 1
                            type: integer
                          computeCapability:
                            description: 90 stands for 9.0.
                            maximum: 9007199254740992
                            minimum: 0
                            type: integer
                          pool:
                            description: One of the chart's gpuPools. Pods then require only its selector.
                            maxLength: 253
                            pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                            type: string
                          nodeSelector:
                            additionalProperties:
                              maxLength: 63
                              pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$
                              type: string
                            description: The labels that tell nodes with these GPUs from others.
                            maxProperties: 32
                            type: object
                          nodeRequirements:
                            description: Such as the least driver.
                            items:
                              properties:
                                key:
                                  maxLength: 4096
                                  type: string
                                operator:
                                  enum:
                                  - Gt
                                  - NotIn
                                  - DoesNotExist
                                  type: string
                                values:
                                  items:
                                    maxLength: 63
                                    pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$
                                    type: string
                                  maxItems: 64
                                  type: array
                              required:
                              - key
                              - operator
                              type: object
                            maxItems: 8
                            type: array
                          tolerations:
                            description: The pool's.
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
                        required:
                        - product
                        - kind
                        - resource
                        - count
                        - computeCapability
                        - nodeSelector
                        type: object
                      memory:
                        description: Memory per GPU; for the cpu backend, per pod.
                        properties:
                          weightsMiB:
                            maximum: 9007199254740992
                            minimum: 0
                            type: integer
                          runtimeMiB:
                            maximum: 9007199254740992
                            minimum: 0
                            type: integer
                          kvCacheMiB:
                            maximum: 9007199254740992
                            minimum: 0
                            type: integer
                          availableMiB:
                            maximum: 9007199254740992
                            minimum: 0
                            type: integer
                        required:
                        - weightsMiB
                        - runtimeMiB
                        - kvCacheMiB
                        - availableMiB
                        type: object
                      host:
                        description: What the pods need besides GPUs.
                        properties:
                          buildMemoryMiB:
                            maximum: 9007199254740992
                            minimum: 0
                            type: integer
                          serverMemoryMiB:
                            maximum: 9007199254740992
                            minimum: 0
                            type: integer
                          quantizeMemoryMiB:
                            maximum: 9007199254740992
                            minimum: 0
                            type: integer
                          adapterMemoryMiB:
                            description: 'What each adapter adds to a server. Default: 0.'
                            maximum: 9007199254740992
                            minimum: 0
                            type: integer
                          adapterDiskMiB:
                            description: 'What each adapter adds to a server''s scratch space. Default: 0.'
                            maximum: 9007199254740992
                            minimum: 0
                            type: integer
                          frontendWorkers:
                            description: 'Processes that stream the tokens of a full batch. Default: 1.'
                            maximum: 2147483647
                            minimum: 1
                            type: integer
                          frontendMillicores:
                            description: 'The frontend''s CPU request. Default: 500.'
                            maximum: 2147483647
                            minimum: 1
                            type: integer
                          serverCpuLimitFactor:
                            description: 'Set under a quota on limits.cpu: a serving container''s limit over its
                              request.'
                            maximum: 2147483647
                            minimum: 1
                            type: integer
                          buildCpuLimitFactor:
                            description: The same for the quantize and build Jobs.
                            maximum: 2147483647
                            minimum: 1
                            type: integer
                          servedMiB:
                            description: 'What a server reads from the store. Default: 0.'
                            maximum: 9007199254740992
                            minimum: 0
                            type: integer
                          scratchMiB:
                            description: Disk that a build needs while it runs.
                            maximum: 9007199254740992
                            minimum: 0
                            type: integer
                          storeMiB:
                            description: The weights, a calibrated checkpoint and the engine together.
                            maximum: 9007199254740992
                            minimum: 0
                            type: integer
                        required:
                        - buildMemoryMiB
                        - serverMemoryMiB
                        - scratchMiB
                        - storeMiB
                        type: object
                      estimate:
                        description: Absent where the hardware's speed is not known.
                        properties:
                          ttftMs:
                            description: Time to the first token of one prompt alone.
                            type: number
                          loadedTtftMs:
                            description: Time to the first token at the concurrency.
                            type: number
                          tpotMs:
                            description: Time per output token at the concurrency.
                            type: number
                          tokensPerSecond:
                            description: Output tokens of all requests together, at the concurrency.
                            type: number
                        required:
                        - ttftMs
                        - tpotMs
                        - tokensPerSecond
                        type: object
                      noEstimate:
                        description: Why a plan with GPUs has no estimate.
                        maxLength: 4096
                        type: string
                      concurrency:
                        description: Requests that one replica can run at once.
                        maximum: 9007199254740992
                        minimum: 0
                        type: integer
                      scalingConcurrency:
                        description: Takes its place in the default autoscaling target, if the default batch has
                          grown.
                        maximum: 2147483647
                        minimum: 1
                        type: integer
                      kvCacheTokens:
                        description: 'Set on a shared GPU: the KV cache''s cap.'
                        maximum: 9007199254740992
                        minimum: 0
                        type: integer
                      node:
                        description: Set when the store's claim is ReadWriteOnce.
                        maxLength: 253
                        pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                        type: string
                    required:
                    - backend
                    - image
                    - engine
                    - memory
                    - host
                    - concurrency
                    type: object
                required:
                - choice
                - plan
                type: object
              rollout:
                description: The revision that is on its way into service.
                properties:
                  revision:
                    maxLength: 253
                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                    type: string
                  settings:
                    description: Digest of all that begins the rollout anew when it changes.
                    maxLength: 128
                    type: string
                  replicas:
                    description: 'The most that the load has needed lately. Default: 0.'
                    maximum: 9007199254740992
                    minimum: 0
                    type: integer
                  lowerSince:
                    description: Since when it has needed fewer.
                    format: date-time
                    maxLength: 40
                    type: string
                  stopped:
                    description: 'The old pods were stopped to make room. Default: false.'
                    type: boolean
                  evaluation:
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
                  gatePassed:
                    type: boolean
                  canary:
                    properties:
                      step:
                        description: Counted from 1.
                        maximum: 9007199254740992
                        minimum: 0
                        type: integer
                      since:
                        description: When all of the step's pods were ready.
                        format: date-time
                        maxLength: 40
                        type: string
                      weight:
                        description: 'Percent of the gateway''s requests that the new revision gets now. Default:
                          0.'
                        maximum: 9007199254740992
                        minimum: 0
                        type: integer
                      openedAt:
                        description: Since when the Service leads to both revisions.
                        format: date-time
                        maxLength: 40
                        type: string
                    required:
                    - step
                    type: object
                  rejection:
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
                    description: Why the revision was rolled back.
                required:
                - revision
                - settings
                type: object
              gate:
                description: The latest verdict.
                properties:
                  cases:
                    maximum: 9007199254740992
                    minimum: 0
                    type: integer
                  score:
                    maximum: 1
                    minimum: 0
                    type: number
                  baselineScore:
                    description: Of the revision that was in service.
                    maximum: 1
                    minimum: 0
                    type: number
                  worst:
                    items:
                      description: One line of the dataset, shortened.
                      properties:
                        line:
                          maximum: 9007199254740992
                          minimum: 0
                          type: integer
                        score:
                          maximum: 1
                          minimum: 0
                          type: number
                        prompt:
                          maxLength: 200
                          type: string
                        expected:
                          maxLength: 200
                          type: string
                        answer:
                          maxLength: 200
                          type: string
                      required:
                      - line
                      - score
                      - prompt
                      - expected
                      - answer
                      type: object
                    maxItems: 5
                    type: array
                  revision:
                    maxLength: 253
                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                    type: string
                  metric:
                    enum:
                    - ExactMatch
                    - Contains
                    - ChrF
                    type: string
                  passed:
                    type: boolean
                required:
                - cases
                - score
                - revision
                - metric
                - passed
                type: object
              groupCrashes:
                description: Of a revision that spans nodes, since one of its groups last became ready.
                properties:
                  revision:
                    maxLength: 253
                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                    type: string
                  count:
                    maximum: 9007199254740992
                    minimum: 0
                    type: integer
                  at:
                    description: When the last was seen.
                    format: date-time
                    maxLength: 40
                    type: string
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
                required:
                - revision
                - count
                - at
                - failure
                type: object
              log:
                description: The last lines from the Job or server that failed.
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
        - message: 'metadata.name also names a Service: use at most 63 lower-case letters, digits and hyphens, starting
            with a letter and not ending with a hyphen'
          rule: self.metadata.name.matches('^[a-z]([-a-z0-9]{0,61}[a-z0-9])?$')
