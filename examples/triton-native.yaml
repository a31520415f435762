# Llama-2-7B for native Triton clients, such as triton_client.py: HTTP on port 8000 of the Service, gRPC on 8001.
# The model is gated: the Secret holds a Hugging Face token under HF_TOKEN, from an account that accepted its licence.
# Plan: tensorrt on 1 x NVIDIA-H100-80GB-HBM3
apiVersion: llmoperator.dev/v1alpha1
kind: LLMDeployment
metadata:
  name: llama-2
spec:
  model:
    uri: hf://meta-llama/Llama-2-7b-hf
    secretName: hub-token
  backend: tensorrt
  gpu:
    partition: Whole
  peers:
    - {podLabels: {app: triton-client}, ports: [8000, 8001]}  # these pods connect directly, without an API key
