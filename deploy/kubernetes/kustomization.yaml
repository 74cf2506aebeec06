# Set the image, the settings and the Ingress's host. Create the secret, then: kubectl apply -k .
#
#   kubectl create secret generic toolwharf --from-literal=PORTAL_SECRET_KEY=… \
#     --from-literal=DATABASE_URL=postgresql://… --from-literal=REDIS_URL=redis://…
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - web.yaml
  - worker.yaml
  - ingress.yaml
images:
  - name: toolwharf
    newTag: 0.1.0
configMapGenerator:
  - name: toolwharf
    literals:
      - PORTAL_PUBLIC_URL=https://tools.example.com
      # The network of the ingress controller's pods.
      - PORTAL_TRUSTED_PROXIES=10.0.0.0/8
