# It has no port to probe. If it dies, its jobs go back to the queue when their leases end.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: toolwharf-worker
spec:
  replicas: 1
  strategy:
    rollingUpdate: {maxUnavailable: 0}
  selector:
    matchLabels: {app: toolwharf, component: worker}
  template:
    metadata:
      labels: {app: toolwharf, component: worker}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      volumes:
        - {name: home, emptyDir: {}}
        - {name: tmp, emptyDir: {}}
      containers:
        - name: worker
          image: toolwharf
          args: [worker, --beat]
          envFrom:
            - configMapRef: {name: toolwharf}
            - secretRef: {name: toolwharf}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: home, mountPath: /home/toolwharf}
            - {name: tmp, mountPath: /tmp}
          resources:
            requests: {cpu: 250m, memory: 512Mi}
            limits: {memory: 2Gi}
