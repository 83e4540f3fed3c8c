# A standing cluster: a head with its state on a volume, and nodes that can be scaled.
# It needs the image that the Dockerfile builds, and a Secret named gyre with the key "token".
apiVersion: v1
kind: Service
metadata:
  name: gyre-head
spec:
  selector: {app.kubernetes.io/name: gyre, app.kubernetes.io/component: head}
  ports:
    - {name: gyre, port: 8265, appProtocol: tcp}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: gyre-head
spec:
  serviceName: gyre-head
  replicas: 1
  selector:
    matchLabels: {app.kubernetes.io/name: gyre, app.kubernetes.io/component: head}
  template:
    metadata:
      labels: {app.kubernetes.io/name: gyre, app.kubernetes.io/component: head}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext: {runAsNonRoot: true, runAsUser: 65532, fsGroup: 65532, seccompProfile: {type: RuntimeDefault}}
      containers:
        - name: gyre
          image: gyre:latest
          imagePullPolicy: IfNotPresent
          # It offers no CPUs, so that no worker ends with its pod.
          args: [start, --head, --host=0.0.0.0, --advertise=$(POD_IP), --cpus=0, --state=/state]
          env:
            - {name: POD_IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
            - {name: GYRE_TOKEN_FILE, value: /secret/token}
          ports:
            - {name: gyre, containerPort: 8265}
          readinessProbe:
            httpGet: {path: /api/gcs_healthz, port: gyre}
            periodSeconds: 1
          resources:
            requests: {cpu: 500m, memory: 1Gi}
          securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
          volumeMounts:
            - {name: state, mountPath: /state}
            - {name: token, mountPath: /secret, readOnly: true}
      volumes:
        - {name: token, secret: {secretName: gyre, defaultMode: 0440}}
  volumeClaimTemplates:
    - metadata: {name: state}
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 20Gi}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: gyre-node
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: gyre, app.kubernetes.io/component: node}
  template:
    metadata:
      labels: {app.kubernetes.io/name: gyre, app.kubernetes.io/component: node}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      # On SIGTERM a node's jobs save and move, which this must leave time for.
      terminationGracePeriodSeconds: 120
      securityContext: {runAsNonRoot: true, runAsUser: 65532, fsGroup: 65532, seccompProfile: {type: RuntimeDefault}}
      containers:
        - name: gyre
          image: gyre:latest
          imagePullPolicy: IfNotPresent
          args: [start, "--join=gyre-head:8265", --host=$(POD_IP), --cpus=$(CPUS), --memory=$(MEMORY)]
          env:
            - {name: POD_IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
            - {name: CPUS, valueFrom: {resourceFieldRef: {resource: limits.cpu}}}
            - {name: MEMORY, valueFrom: {resourceFieldRef: {resource: limits.memory}}}
            - {name: GYRE_TOKEN_FILE, value: /secret/token}
          resources:
            limits: {cpu: "4", memory: 8Gi}
          securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
          volumeMounts:
            - {name: token, mountPath: /secret, readOnly: true}
      volumes:
        - {name: token, secret: {secretName: gyre, defaultMode: 0440}}
