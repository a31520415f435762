# T5 on the CPU. A request sets target_language, or starts with a task prefix: "summarize: ..."
apiVersion: llmoperator.dev/v1alpha1
kind: LLMDeployment
metadata:
  name: translate
spec:
  model:
    uri: hf://google-t5/t5-small
  backend: cpu
  engine:
    maxBeamWidth: 4
  peers: [{}]  # lets all pods in the namespace call the Service directly, which /predict needs
