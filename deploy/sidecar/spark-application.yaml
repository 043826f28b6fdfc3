# A job for Kubeflow's Spark Operator, with its checkpoint on a volume. It needs Kubernetes 1.29 or later,
# and an operator that has `driver.template`.
#
# Change the images, the job, the claim, the checkpoint and the brokers.
apiVersion: sparkoperator.k8s.io/v1beta2
kind: SparkApplication
metadata:
  name: orders
spec:
  type: Python
  mode: cluster
  sparkVersion: 4.0.0
  image: registry.example.com/orders:1.0.0
  mainApplicationFile: local:///opt/jobs/orders.py
  restartPolicy:
    type: Always
  driver:
    cores: 1
    memory: 1g
    serviceAccount: spark
    template:
      spec:
        securityContext: &pod-security
          runAsNonRoot: true
          # The user of Spark's own images, so that the sidecar can read whatever the driver writes.
          runAsUser: 185
          seccompProfile:
            type: RuntimeDefault
        volumes: &volumes
          - name: checkpoints
            persistentVolumeClaim:
              claimName: checkpoints
        containers:
          - name: spark-kubernetes-driver
            volumeMounts: &spark-mounts
              - name: checkpoints
                mountPath: /checkpoints
            securityContext: &spark-security
              allowPrivilegeEscalation: false
              capabilities:
                drop: [ALL]
        initContainers:
          - name: offset-sync
            image: registry.example.com/spark-offset-sync:0.1.0
            # This makes it a sidecar: it runs beside the driver, and is stopped once the driver has ended.
            restartPolicy: Always
            args:
              - run
              - /checkpoints/orders
              - --bootstrap-server=kafka.example.com:9092
              - --listen=:9464
            # It sees none of the driver's variables or mounts. This Secret may hold cloud keys and Kafka properties.
            envFrom:
              - secretRef:
                  name: offset-sync
                  optional: true
            volumeMounts:
              - name: checkpoints
                mountPath: /checkpoints
                readOnly: true
            ports:
              - name: offset-sync
                containerPort: 9464
            # Add no startup probe, which would hold back the driver, and no readiness probe, which would count for the pod.
            livenessProbe:
              httpGet:
                path: /healthz
                port: 9464
              periodSeconds: 20
              timeoutSeconds: 5
            # Equal requests and limits leave a Guaranteed driver Guaranteed.
            resources:
              requests: {cpu: 100m, memory: 128Mi}
              limits: {cpu: 100m, memory: 128Mi}
            securityContext:
              allowPrivilegeEscalation: false
              readOnlyRootFilesystem: true
              capabilities:
                drop: [ALL]
  executor:
    instances: 2
    cores: 1
    memory: 2g
    template:
      spec:
        securityContext: *pod-security
        volumes: *volumes
        containers:
          - name: spark-kubernetes-executor
            volumeMounts: *spark-mounts
            securityContext: *spark-security
