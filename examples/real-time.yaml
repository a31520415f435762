# A latency target, 2 to 10 replicas, and a cache for repeated questions.
# The Secret's key is HF_TOKEN, for an account that has accepted Llama's licence.
# Plan: tensorrt on 1 x NVIDIA-H100-80GB-HBM3
apiVersion: llmoperator.dev/v1alpha1
kind: LLMDeployment
metadata:
  name: real-time
spec:
  model:
    uri: hf://meta-llama/Llama-3.1-8B-Instruct
    secretName: hub-token
  engine:
    quantization: {format: fp8}
  objective: {inputTokens: 512, outputTokens: 128, concurrency: 32, ttftMs: 50, loadedTtftMs: 250, tpotMs: 10}
  autoscaling:
    minReplicas: 2
    maxReplicas: 10
    metrics: [{type: Concurrency, target: 24}]  # below the objective's 32, as a new replica takes minutes
  serving:
    defaults: {temperature: 0}  # only greedy answers are cached
  gateway:
    cache: {ttlSeconds: 600}
