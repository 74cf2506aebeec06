apiVersion: apps/v1
kind: Deployment
metadata:
  name: toolwharf-web
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxUnavailable: 0}
  selector:
    matchLabels: {app: toolwharf, component: web}
  template:
    metadata:
      labels: {app: toolwharf, component: web}
    spec:
      # The pause before the stop, 25 s for calls in flight, and 3 s to close.
      terminationGracePeriodSeconds: 40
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
        - name: web
          image: toolwharf
          args: [serve, --host, 0.0.0.0]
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
          env:
            - name: POD_IP
              valueFrom: {fieldRef: {fieldPath: status.podIP}}
            # For IPv6, put the address in brackets.
            - name: PORTAL_REPLICA_ADDRESS
              value: $(POD_IP):8081
          ports:
            - {name: http, containerPort: 8080}
            - {name: replicas, containerPort: 8081}
          startupProbe:
            httpGet: {path: /health, port: http}
            periodSeconds: 2
            timeoutSeconds: 2
            # A start may have to migrate, or wait for the replica that does.
            failureThreshold: 300
          livenessProbe:
            httpGet: {path: /health, port: http}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /ready, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
          lifecycle:
            # Until the Service has stopped sending here.
            preStop: {exec: {command: [sleep, "5"]}}
---
apiVersion: v1
kind: Service
metadata:
  name: toolwharf
spec:
  selector: {app: toolwharf, component: web}
  ports:
    - {name: http, port: 80, targetPort: http}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: toolwharf-web
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: toolwharf, component: web}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: toolwharf-web
spec:
  podSelector:
    matchLabels: {app: toolwharf, component: web}
  ingress:
    - ports: [{port: 8080}]
    - ports: [{port: 8081}]
      from:
        - podSelector:
            matchLabels: {app: toolwharf, component: web}
