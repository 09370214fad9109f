# A weir server, a worker and its autoscaler. It has not been run on a cluster.
# The Secret "weir" has the store's URL in "store", and the server's token lines in "tokens".
apiVersion: apps/v1
kind: Deployment
metadata:
  name: weir-server
spec:
  replicas: 2
  selector:
    matchLabels: {app: weir-server}
  template:
    metadata:
      labels: {app: weir-server}
    spec:
      # This covers the pause below, and the 20 s that requests in progress get.
      terminationGracePeriodSeconds: 35
      containers:
        - name: weir
          image: registry.example.com/weir # Build it from weir's Dockerfile.
          args: [serve, --listen, ":7420"]
          env:
            - name: WEIR_STORE
              valueFrom:
                secretKeyRef: {name: weir, key: store}
            - name: WEIR_TOKENS
              valueFrom:
                secretKeyRef: {name: weir, key: tokens}
          ports:
            - {name: http, containerPort: 7420}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 150
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            timeoutSeconds: 3
          lifecycle:
            # The server goes on answering until the Service has stopped sending it requests.
            preStop:
              sleep: {seconds: 5}
          resources:
            requests: {cpu: 250m, memory: 1Gi}
            limits: {memory: 1Gi}
---
apiVersion: v1
kind: Service
metadata:
  name: weir
spec:
  selector: {app: weir-server}
  ports:
    - {name: http, port: 7420}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: weir-mail
spec:
  selector:
    matchLabels: {app: weir-mail}
  template:
    metadata:
      labels: {app: weir-mail}
    spec:
      terminationGracePeriodSeconds: 75
      containers:
        - name: worker
          image: registry.example.com/mailer # It needs weir, /bin/sh and your command.
          command: [weir, work, mail, --concurrency, "20", --grace, 60s, --metrics, ":7421", --, send-mail]
          env:
            - name: WEIR_STORE
              valueFrom:
                secretKeyRef: {name: weir, key: store}
          ports:
            - {name: metrics, containerPort: 7421}
          startupProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 2
            failureThreshold: 150
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 5
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: weir-mail
spec:
  scaleTargetRef: {name: weir-mail}
  minReplicaCount: 1
  maxReplicaCount: 10
  triggers:
    - type: prometheus
      metadata:
        serverAddress: http://prometheus:9090
        query: max(weir_slots_wanted{queue="mail"})
        # One key can use 16 of a worker's 20 slots.
        threshold: "16"
