# Sends each line of requests.jsonl, on the PersistentVolumeClaim `data`, to the LLMDeployment `chat`.
# Each line is in OpenAI's batch format:
#   {"custom_id": "q1", "method": "POST", "url": "/v1/chat/completions", "body": {"messages": [{"role": "user", "content": "Hi"}]}}
# When the resource is Ready, the results are in answers/results.jsonl on the same PVC.
apiVersion: llmoperator.dev/v1alpha1
kind: LLMBatchJob
metadata:
  name: questions
spec:
  deployment: chat
  input:
    uri: pvc://data/requests.jsonl
  output:
    uri: pvc://data/answers
  workers: 2
  concurrency: 2
