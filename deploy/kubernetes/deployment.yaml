apiVersion: apps/v1
kind: Deployment
metadata:
  name: g2audit
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  template:
    spec:
      # Or the Service would put a tcp:// address into G2AUDIT_PORT.
      enableServiceLinks: false
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 30
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: g2audit}
      containers:
        - name: g2audit
          image: g2audit-stream
          args: [serve]
          ports:
            - {name: http, containerPort: 8420}
          envFrom:
            - secretRef: {name: g2audit}
          env:
            - {name: G2AUDIT_CONFIG, value: /etc/g2audit/g2audit.toml}
            # Named, so that a pod does not start without them.
            - name: G2AUDIT_REDIS
              valueFrom:
                secretKeyRef: {name: g2audit, key: G2AUDIT_REDIS}
            - name: G2AUDIT_TOKEN
              valueFrom:
                secretKeyRef: {name: g2audit, key: G2AUDIT_TOKEN}
          resources:
            requests: {cpu: 500m, memory: 1Gi}
            limits: {memory: 1536Mi}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
          lifecycle:
            preStop:
              exec:
                command: [sleep, "5"] # while the Service stops sending to it
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: config, mountPath: /etc/g2audit, readOnly: true}
            - {name: scratch, mountPath: /tmp} # for exports
      volumes:
        - name: config
          configMap: {name: g2audit}
        - name: scratch
          emptyDir: {}
