# Set the image, the settings and the Ingress's host and class. Create the secret, then:
# kubectl apply -k .
#
#   kubectl create secret generic toolwharf --from-literal=PORTAL_SECRET_KEY=… \
#     --from-literal=DATABASE_URL=postgresql://… --from-literal=REDIS_URL=redis://…
#
# To sign in: kubectl exec deploy/toolwharf-web -- toolwharf login-link
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - web.yaml
  - worker.yaml
  - ingress.yaml
images:
  - name: toolwharf
    newName: registry.example.com/toolwharf
    newTag: 0.2.0
configMapGenerator:
  - name: toolwharf
    literals:
      - PORTAL_PUBLIC_URL=https://tools.example.com
      # The network of the ingress controller's pods, with no user's address in it.
      - PORTAL_TRUSTED_PROXIES=10.244.0.0/16
      # Tool servers inside the cluster must be allowed, and so must commands.
      # - PORTAL_ALLOWED_NETWORKS=orders.tools.svc.cluster.local
      # - PORTAL_STDIO=admins
