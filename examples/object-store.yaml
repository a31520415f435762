# The model and the store are in a bucket, so the namespace needs no PersistentVolumeClaim.
apiVersion: v1
kind: Secret
metadata:
  name: bucket
stringData:
  AWS_ACCESS_KEY_ID: replace-me
  AWS_SECRET_ACCESS_KEY: replace-me
  AWS_REGION: us-east-1
  AWS_ENDPOINT_URL: https://s3.example.com  # omit for Amazon S3
---
apiVersion: llmoperator.dev/v1alpha1
kind: LLMDeployment
metadata:
  name: from-bucket
spec:
  model:
    uri: s3://team/models/smollm2-135m-instruct
    secretName: bucket
  store:
    uri: s3://team/store
    secretName: bucket
  backend: cpu
