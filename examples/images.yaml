# A vision-language model. Image input needs the vllm or pytorch backend.
# Plan: vllm on 1 x NVIDIA-H100-80GB-HBM3 MIG 3g.40gb
apiVersion: llmoperator.dev/v1alpha1
kind: LLMDeployment
metadata:
  name: images
spec:
  model:
    uri: hf://Qwen/Qwen2.5-VL-7B-Instruct
  backend: vllm
  engine:
    maxSeqLen: 32768  # images use context tokens too
    maxBatchSize: 16
