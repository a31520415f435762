# A context length of 128k tokens.
# The model is gated: the Secret holds a Hugging Face token under HF_TOKEN, from an account that accepted its licence.
# Plan: vllm on 1 x NVIDIA-H100-80GB-HBM3 MIG 3g.40gb
apiVersion: llmoperator.dev/v1alpha1
kind: LLMDeployment
metadata:
  name: long-context
spec:
  model:
    uri: hf://meta-llama/Llama-3.1-8B-Instruct
    secretName: hub-token
  backend: vllm
  engine:
    maxSeqLen: 131072
    maxBatchSize: 8
    quantization: {kvCache: fp8}  # 8 GiB of KV cache for a full context, instead of 16
  serving:
    stallSeconds: 600  # vLLM reports no progress during prefill
