# An embedding model on the CPU, for /v1/embeddings. The task is found from the model's files.
apiVersion: llmoperator.dev/v1alpha1
kind: LLMDeployment
metadata:
  name: embed
spec:
  model:
    uri: hf://sentence-transformers/all-MiniLM-L6-v2
  backend: cpu
