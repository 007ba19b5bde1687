# The storage that an InferenceService names holds deploy.json, beside the files that it names.
apiVersion: serving.kserve.io/v1alpha1
kind: ServingRuntime
metadata:
  name: tenon
spec:
  annotations:
    prometheus.kserve.io/port: "8080"
    prometheus.kserve.io/path: /metrics
  supportedModelFormats:
    - name: tenon
      version: "1"
      autoSelect: true
  protocolVersions: [v2]
  containers:
    - name: kserve-container
      image: tenon:0.2.0  # the image of the Dockerfile, wherever you have pushed it
      args: [--config=/mnt/models/deploy.json, --listen=0.0.0.0:8080, --json]
      ports:
        - {containerPort: 8080, protocol: TCP}
      # The thread budget follows the CPU limit.
      resources:
        requests: {cpu: "2", memory: 2Gi}
        limits: {cpu: "2", memory: 2Gi}
      # Nothing is answered until the models have loaded.
      startupProbe:
        httpGet: {path: /v2/health/live, port: 8080}
        periodSeconds: 2
        failureThreshold: 300
      livenessProbe:
        httpGet: {path: /v2/health/live, port: 8080}
      readinessProbe:
        httpGet: {path: /v2/health/ready, port: 8080}
        periodSeconds: 2
      securityContext:
        runAsNonRoot: true
        allowPrivilegeEscalation: false
        capabilities: {drop: [ALL]}
---
apiVersion: serving.kserve.io/v1beta1
kind: InferenceService
metadata:
  name: digits
spec:
  predictor:
    minReplicas: 1
    maxReplicas: 8
    model:
      modelFormat: {name: tenon}
      protocolVersion: v2
      storageUri: pvc://models/digits
