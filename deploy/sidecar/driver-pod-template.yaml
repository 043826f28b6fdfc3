# A pod template for the Spark driver. It needs Kubernetes 1.29 or later. Give spark-submit:
#
#   --conf spark.kubernetes.driver.podTemplateFile=driver-pod-template.yaml
#   --conf spark.kubernetes.driver.podTemplateContainerName=spark-kubernetes-driver
#
# Change the image, the checkpoint and the brokers.
apiVersion: v1
kind: Pod
spec:
  securityContext:
    runAsNonRoot: true
    # The user of Spark's own images, so that the sidecar can read whatever the driver writes.
    runAsUser: 185
    seccompProfile:
      type: RuntimeDefault
  containers:
    - name: spark-kubernetes-driver
      securityContext:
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
        - s3a://example-bucket/checkpoints/orders
        - --bootstrap-server=kafka.example.com:9092
        - --listen=:9464
      # It sees none of the driver's variables or mounts. This Secret may hold cloud keys and Kafka properties.
      envFrom:
        - secretRef:
            name: offset-sync
            optional: true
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
