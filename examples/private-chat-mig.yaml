# An air-gapped chat service: 4-bit weights on a MIG slice, calibrated on your own text.
# The PVC `models` holds Llama-3.1-8B-Instruct, and the PVC `data` holds sample requests. With no `peers`, clients must
# use the gateway, with an API key from: llm-operator keys create staff --model private-chat
# Plan: tensorrt on 1 x NVIDIA-H100-80GB-HBM3 MIG 2g.20gb
apiVersion: llmoperator.dev/v1alpha1
kind: LLMDeployment
metadata:
  name: private-chat
spec:
  model:
    uri: pvc://models/llama-3.1-8b
  engine:
    quantization:
      format: int4_awq
      calibration: {uri: pvc://data/requests.jsonl}
  gpu:
    partition: MIG
  objective: {inputTokens: 1024, outputTokens: 256, concurrency: 16}
