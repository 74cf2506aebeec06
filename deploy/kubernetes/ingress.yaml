apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: toolwharf
  # Any controller will do that passes streams and websockets, and never resends a POST.
  annotations:
    nginx.ingress.kubernetes.io/proxy-body-size: 16m
    nginx.ingress.kubernetes.io/proxy-buffering: "off"
    nginx.ingress.kubernetes.io/proxy-read-timeout: "660"
spec:
  ingressClassName: nginx
  tls:
    - hosts: [tools.example.com]
      secretName: toolwharf-tls
  rules:
    - host: tools.example.com
      http:
        paths:
          - path: /
            pathType: Prefix
            backend:
              service:
                name: toolwharf
                port: {name: http}
