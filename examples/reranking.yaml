# A cross-encoder on the CPU, for /v1/rerank. The task is found from the model's files.
apiVersion: llmoperator.dev/v1alpha1
kind: LLMDeployment
metadata:
  name: rerank
spec:
  model:
    uri: hf://cross-encoder/ms-marco-MiniLM-L6-v2
  backend: cpu
