# Generated from llm_operator.api by `make generate`. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: llmengines.llmoperator.dev
  annotations:
    helm.sh/resource-policy: keep
spec:
  group: llmoperator.dev
  names:
    kind: LLMEngine
    plural: llmengines
    singular: llmengine
    shortNames:
    - llme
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
    - name: Backend
      jsonPath: .spec.plan.backend
      type: string
    - name: GPU
      jsonPath: .spec.plan.gpu.product
      type: string
    - name: MIG
      jsonPath: .spec.plan.gpu.migProfile
      type: string
    - name: GPUs
      jsonPath: .spec.plan.gpu.count
      type: integer
    - name: Model
      jsonPath: .spec.source.uri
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
        description: Made by the operator. Its spec is enough to find or build the engine again.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            properties:
              key:
                description: Digest of everything that changes the engine's bytes.
                maxLength: 64
                pattern: ^[0-9a-f]{64}$
                type: string
                x-kubernetes-validations:
                - message: cannot be changed
                  rule: self == oldSelf
              store:
                description: The folder of this cluster and namespace in the store.
                maxLength: 512
                pattern: ^(pvc://[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*(/[A-Za-z0-9_][-A-Za-z0-9_.+=@]*)*/?|(s3|gs|az)://[a-z0-9][-a-z0-9_.]*(/[A-Za-z0-9_][-A-Za-z0-9_.+=@]*)*/?)$
                type: string
                x-kubernetes-validations:
                - message: cannot be changed
                  rule: self == oldSelf
              source:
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
              jobs:
                description: How Jobs run. None of it changes the engine's bytes.
                properties:
                  serviceAccountName:
                    maxLength: 253
                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                    type: string
                  imagePullSecrets:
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
                  storeSecretName:
                    maxLength: 253
                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                    type: string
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
                          - message: 'name is reserved: the operator sets the variables that choose GPUs, programs
                              and libraries'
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
                      rule: '!has(self.labels) || !self.labels.exists(key, key.startsWith(''llmoperator.dev/'')
                        || key in [''app.kubernetes.io/managed-by'', ''app.kubernetes.io/component''])'
                type: object
              requestedBy:
                description: The LLMDeployment whose settings the Jobs use.
                maxLength: 253
                pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                type: string
              origin:
                description: Digests by which a deployment that has lost its status knows its engine again.
                properties:
                  source:
                    maxLength: 128
                    type: string
                  choice:
                    maxLength: 128
                    type: string
                  plannedAt:
                    format: date-time
                    maxLength: 40
                    type: string
                required:
                - source
                - choice
                - plannedAt
                type: object
            required:
            - key
            - store
            - source
            - model
            - plan
            - jobs
            - requestedBy
            type: object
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
              claimUid:
                description: The store's claim that the rest of this status is about.
                maxLength: 128
                type: string
              fetched:
                description: 'The weights are in the store. Default: false.'
                type: boolean
              quantized:
                description: 'The calibrated checkpoint is in the store. Default: false.'
                type: boolean
              fetch:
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
              quantize:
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
              build:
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
              sizeBytes:
                description: Set once the engine is in the store.
                maximum: 9007199254740992
                minimum: 0
                type: integer
              storedAt:
                description: When it was last built, or found whole.
                format: date-time
                maxLength: 40
                type: string
              damaged:
                description: 'A pod could not use it, so it is checked and built again. Default: false.'
                type: boolean
              falseAlarms:
                description: 'Checks that found it whole after all. Each delays the next. Default: 0.'
                maximum: 9007199254740992
                minimum: 0
                type: integer
              unusedSince:
                format: date-time
                maxLength: 40
                type: string
              retentionSeconds:
                description: The longest that the store's users ask for.
                maximum: 9007199254740992
                minimum: 0
                type: integer
              evict:
                description: Set while it is being removed from the store.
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
              sweep:
                description: The removal of orphaned files. Only the oldest engine of a store has it.
                properties:
                  needed:
                    description: Digests of the entries that are in use.
                    items:
                      maxLength: 128
                      type: string
                    maxItems: 65536
                    type: array
                  orphanedAt:
                    description: Set while the store may hold orphaned files.
                    format: date-time
                    maxLength: 40
                    type: string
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
                  removed:
                    description: 'Entries that the last sweep removed. Default: 0.'
                    maximum: 9007199254740992
                    minimum: 0
                    type: integer
                type: object
            type: object
            default:
              observedGeneration: -1
        required:
        - spec
        type: object
