# A model behind the gateway, with a response cache, a content filter, scale to zero and a rate-limited API key.
apiVersion: llmoperator.dev/v1alpha1
kind: LLMDeployment
metadata:
  name: support
  namespace: default
spec:
  model:
    uri: hf://HuggingFaceTB/SmolLM2-135M-Instruct
  backend: cpu
  engine:
    quantization: {format: int8_wo}
  autoscaling: {minReplicas: 0, maxReplicas: 2, idleSeconds: 900}
  gateway:
    cache: {ttlSeconds: 600}
    filter:
      denyPatterns:
        - '\b[0-9]{3}-[0-9]{2}-[0-9]{4}\b'
        - '(?i)internal use only'
---
# This hash is a placeholder. Replace this document with the output of:
#   llm-operator keys create helpdesk --model support --requests-per-minute 600 \
#     --tokens-per-minute 100000 --max-concurrent 8
apiVersion: llmoperator.dev/v1alpha1
kind: LLMAccessKey
metadata:
  name: helpdesk
  namespace: default
spec:
  sha256: "0000000000000000000000000000000000000000000000000000000000000000"
  models: [support]
  requestsPerMinute: 600
  tokensPerMinute: 100000
  maxConcurrent: 8
