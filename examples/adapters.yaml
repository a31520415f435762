# Serves the base model as `chat`, and a LoRA adapter as `chat:legal`. Set the adapter's uri to one trained on this model.
apiVersion: llmoperator.dev/v1alpha1
kind: LLMDeployment
metadata:
  name: chat
spec:
  model:
    uri: hf://HuggingFaceTB/SmolLM2-135M-Instruct
  backend: cpu
  adapters:
    - name: legal
      uri: pvc://adapters/legal
