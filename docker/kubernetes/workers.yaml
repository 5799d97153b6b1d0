apiVersion: apps/v1
kind: Deployment
metadata: {name: evermask-worker}
spec:
  selector: {matchLabels: {app: evermask-worker}}
  template:
    metadata:
      labels: {app: evermask-worker}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "9100"}
    spec:
      enableServiceLinks: false
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 130
      containers:
        - name: worker  # it needs no probe: it joins only when it is warm, and exits if its device hangs
          image: evermask-cuda
          args: [worker, --metrics-port, "9100"]
          envFrom: [configMapRef: {name: evermask}, secretRef: {name: evermask-s3}]
          resources: {requests: {cpu: "4", memory: 8Gi}, limits: {nvidia.com/gpu: 1}}
          securityContext: {runAsNonRoot: true, allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {name: evermask-worker}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: evermask-worker}
  minReplicas: 1
  maxReplicas: 32
  metrics:
    - type: External
      external:
        metric: {name: evermask_queue_depth}
        target: {type: AverageValue, averageValue: "8"}  # one batch for each worker
