# Llama-3.1-405B in BF16, which does not fit on one node. It needs the LeaderWorkerSet CRD: see docs/how-to/multi-node.md.
# Plan: tensorrt on 2 nodes of 8 x NVIDIA-H100-80GB-HBM3 (TP 8, PP 2, NVLink)
apiVersion: llmoperator.dev/v1alpha1
kind: LLMDeployment
metadata:
  name: llama-405b
spec:
  model:
    uri: hf://meta-llama/Llama-3.1-405B-Instruct
    secretName: hub-token
  build:
    scratch: {storageClassName: fast}
    timeoutSeconds: 43200
