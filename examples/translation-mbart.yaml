# mBART-50 with beam search, from English to Chinese unless a request sets other languages.
# Plan: tensorrt on 1 x NVIDIA-H100-80GB-HBM3 MIG 1g.10gb
apiVersion: llmoperator.dev/v1alpha1
kind: LLMDeployment
metadata:
  name: translate
spec:
  model:
    uri: hf://facebook/mbart-large-50-many-to-many-mmt
  backend: tensorrt
  engine:
    maxSeqLen: 512
    maxBeamWidth: 4
  serving:
    defaults: {sourceLanguage: en_XX, targetLanguage: zh_CN, beamWidth: 4}
  peers: [{}]  # lets all pods in the namespace call the Service directly, which /predict needs
