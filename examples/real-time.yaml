# A latency target, autoscaling from 2 to 10 replicas, and a response cache for repeated questions.
# The model is gated: the Secret holds a Hugging Face token under HF_TOKEN, from an account that accepted its licence.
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
    metrics: [{type: Concurrency, target: 24}]  # below the objective's 32, as a replica takes minutes to start
  serving:
    defaults: {temperature: 0}  # only responses at temperature 0 are cached
  gateway:
    cache: {ttlSeconds: 600}
