apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [front.yaml, workers.yaml, redis.yaml]
images:  # give each a newName in your own registry
  - {name: evermask-cpu, newTag: 0.1.0}
  - {name: evermask-cuda, newTag: 0.1.0}
configMapGenerator:
  - name: evermask
    literals:
      - EVERMASK_REDIS=redis://evermask-redis:6379
      - EVERMASK_HOME=s3://evermask
      - AWS_REGION=us-east-1
