apiVersion: apps/v1
kind: Deployment
metadata: {name: evermask-front}
spec:
  replicas: 2
  selector: {matchLabels: {app: evermask-front}}
  template:
    metadata:
      labels: {app: evermask-front}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "8000"}
    spec:
      enableServiceLinks: false
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 135
      containers:
        - name: front
          image: evermask-cpu
          args: [serve]
          envFrom: [configMapRef: {name: evermask}, secretRef: {name: evermask-s3}, secretRef: {name: evermask-keys}]
          ports: [containerPort: 8000]
          # Not /ready: a front with no worker should still be reached, to say so and to report its queue.
          readinessProbe: {httpGet: {path: /health, port: 8000}}
          livenessProbe: {httpGet: {path: /health, port: 8000}, timeoutSeconds: 5, initialDelaySeconds: 20}
          lifecycle: {preStop: {exec: {command: [sleep, "5"]}}}  # until the service sends it nothing new
          resources: {requests: {cpu: "1", memory: 1Gi}, limits: {memory: 4Gi}}
          securityContext: {runAsNonRoot: true, allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
---
apiVersion: v1
kind: Service
metadata: {name: evermask-front}
spec:
  selector: {app: evermask-front}
  ports: [{port: 8000}]
