# DeepSeek-R1 in FP8, with its whole context. It needs the LeaderWorkerSet CRD: see docs/how-to/multi-node.md.
# Plan: vllm on 2 nodes of 8 x NVIDIA-H100-80GB-HBM3 (TP 8, PP 2, NVLink)
apiVersion: llmoperator.dev/v1alpha1
kind: LLMDeployment
metadata:
  name: deepseek-r1
spec:
  model:
    uri: hf://deepseek-ai/DeepSeek-R1
  engine:
    maxSeqLen: 163840
