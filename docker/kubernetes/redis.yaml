apiVersion: apps/v1
kind: Deployment
metadata: {name: evermask-redis}
spec:
  replicas: 1
  selector: {matchLabels: {app: evermask-redis}}
  template:
    metadata:
      labels: {app: evermask-redis}
    spec:
      automountServiceAccountToken: false
      containers:
        - name: redis  # it holds nothing that may not be lost
          image: redis:7-alpine
          args: [redis-server, --save, ""]
          readinessProbe: {tcpSocket: {port: 6379}}
          resources: {requests: {cpu: "1", memory: 2Gi}}
          securityContext: {runAsUser: 999, allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
---
apiVersion: v1
kind: Service
metadata: {name: evermask-redis}
spec:
  selector: {app: evermask-redis}
  ports: [{port: 6379}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: evermask-redis}
spec:
  podSelector: {matchLabels: {app: evermask-redis}}
  ingress:
    - from:
        - podSelector: {matchExpressions: [{key: app, operator: In, values: [evermask-front, evermask-worker]}]}
