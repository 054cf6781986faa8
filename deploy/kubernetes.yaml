# Workers for brokers and a bucket that you already have. Set the image, the addresses and
# any logins, put the secrets in a Secret named tipstream, and apply this file. The Secret
# must have TIPSTREAM_API_KEY, since HTTP listens beyond loopback.
#
# The lake is in an object store, so the workers share no volume. Put its credentials in the
# Secret too: AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or for an azblob:// lake
# AZURE_STORAGE_CONNECTION_STRING. docs/storage.md has the other ways.
#
# A worker that finds its surroundings changed exits with 1 at every start, which shows as
# CrashLoopBackOff. "kubectl logs --previous" names what to give to --accept. Then:
#   kubectl set env deployment/tipstream TIPSTREAM_ACCEPT=...
#   kubectl rollout status deployment/tipstream
#   kubectl set env deployment/tipstream TIPSTREAM_ACCEPT-
apiVersion: v1
kind: ConfigMap
metadata:
  name: tipstream
data:
  TIPSTREAM_KAFKA: kafka:9092
  TIPSTREAM_NATS: nats://nats:4222
  TIPSTREAM_SHARDS: "2"
  TIPSTREAM_HTTP: ":8080"
  TIPSTREAM_LOG_FORMAT: json
  TIPSTREAM_STATE_DIR: /state # a cache of the checkpoints, best kept on the node's own disk
  TIPSTREAM_LAKE: s3://your-bucket/tipstream/lake
  AWS_REGION: us-east-1
  # AWS_ENDPOINT_URL: http://seaweedfs:8333 # for another store that speaks S3
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: tipstream
spec:
  replicas: 3 # one for each shard, and a standby
  # Workers of two releases cannot share a consumer group, so the old ones all stop first.
  strategy: { type: Recreate }
  selector:
    matchLabels: { app.kubernetes.io/name: tipstream }
  template:
    metadata:
      labels: { app.kubernetes.io/name: tipstream }
    spec:
      automountServiceAccountToken: false
      # A Service named tipstream would otherwise set variables that look like flags.
      enableServiceLinks: false
      terminationGracePeriodSeconds: 60
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        fsGroup: 65532
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: worker
          image: tipstream # built from deploy/Dockerfile
          envFrom:
            - configMapRef: { name: tipstream }
            - secretRef: { name: tipstream }
          ports:
            - { name: http, containerPort: 8080 }
          # A worker that cannot go on exits, and one that has lost a broker waits, so a
          # liveness probe would only add restarts.
          startupProbe:
            httpGet: { path: /healthz, port: http }
            periodSeconds: 2
            failureThreshold: 30
          readinessProbe:
            httpGet: { path: /readyz, port: http }
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            requests: { cpu: 500m, memory: 512Mi }
            limits: { cpu: "2", memory: 2Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: data, mountPath: /data }
            - { name: state, mountPath: /state }
            - { name: scratch, mountPath: /tmp } # holds a file of the lake until it is uploaded
      volumes:
        - name: data
          emptyDir: {}
        - name: state
          emptyDir: {}
        - name: scratch
          emptyDir: {}
---
apiVersion: v1
kind: Service
metadata:
  name: tipstream
spec:
  selector: { app.kubernetes.io/name: tipstream }
  ports:
    - { name: http, port: 8080, targetPort: http }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: tipstream
spec:
  maxUnavailable: 1
  selector:
    matchLabels: { app.kubernetes.io/name: tipstream }
