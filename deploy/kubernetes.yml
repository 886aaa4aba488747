# Build the image with --target cuda, push it to a registry that the cluster can pull from, and set `image` below. Then:
#   kubectl create secret generic loamlight \
#     --from-literal=loamlight_api_key=… --from-literal=loamlight_database_url=postgresql://…
#   kubectl apply -f deploy/kubernetes.yml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: loamlight
spec:
  replicas: 2
  strategy:
    # With maxSurge above 0, a new pod would stay pending while an old pod holds the GPU that it needs.
    rollingUpdate: { maxSurge: 0, maxUnavailable: 1 }
  selector:
    matchLabels: { app: loamlight }
  template:
    metadata:
      labels: { app: loamlight }
    spec:
      # Otherwise the Service named loamlight injects LOAMLIGHT_* environment variables, the prefix of the settings.
      enableServiceLinks: false
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 120
      securityContext: { runAsNonRoot: true, runAsUser: 10001, fsGroup: 10001 }
      containers:
        - name: loamlight
          image: loamlight:cuda
          env:
            - { name: LOAMLIGHT_SECRETS_DIR, value: /secrets }
          ports:
            - { name: http, containerPort: 8000 }
          startupProbe:
            httpGet: { path: /healthz, port: http }
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: { path: /healthz, port: http }
            timeoutSeconds: 10
          readinessProbe:
            httpGet: { path: /readyz, port: http }
            timeoutSeconds: 5
          lifecycle:
            # Delay SIGTERM by 5 s, because requests are still routed to a pod briefly after its termination starts.
            preStop:
              exec: { command: [sleep, "5"] }
          resources:
            requests: { cpu: "1", memory: 2Gi }
            # For the CPU image, remove nvidia.com/gpu.
            limits: { memory: 6Gi, nvidia.com/gpu: 1 }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: secrets, mountPath: /secrets, readOnly: true }
            - { name: uploads, mountPath: /tmp }
      volumes:
        - name: secrets
          secret: { secretName: loamlight, defaultMode: 0440 }
        - name: uploads
          emptyDir: {}
---
apiVersion: v1
kind: Service
metadata:
  name: loamlight
spec:
  selector: { app: loamlight }
  ports:
    - { name: http, port: 80, targetPort: http }
