bundles:
  - bundleId: custom
    kind: custom
    tools:
      - name: lookup
        endpoint: http://127.0.0.1:28431/custom/lookup?key=${env:CUSTOM_URL_1}
    prompts:
      - name: review
        messages:
          - role: user
            content: Review this.
    resources:
      - uri: docs://guide
        mimeType: text/markdown
        text: '# Guide'
  - bundleId: guarded
    kind: mcp
    url: http://127.0.0.1:28431/oauth/mcp
    auth: shared
    oauthIssuer: http://127.0.0.1:28431/oauth
    oauthClientId: made-up-client
    oauthClientSecret: ${env:GUARDED_CLIENT_SECRET}
  - bundleId: local
    kind: mcp
    command:
      - pinned-stdio-server
      - --token
      - ${env:LOCAL_ARGUMENT_2}
    env:
      TOKEN: ${env:LOCAL_TOKEN}
    syncIntervalSeconds: 0
  - bundleId: notes
    kind: mcp
    displayName: Notes
    url: http://127.0.0.1:28431/mcp?token=${env:NOTES_URL_1}
    headers:
      X-Tenant: ${env:NOTES_X_TENANT}
    timeoutSeconds: 60.0
    maxConcurrency: 8
    apiKey: ${env:NOTES_API_KEY}
  - bundleId: personal
    kind: mcp
    url: http://127.0.0.1:28431/personal/mcp
    apiKeyHeader: X-Key
    auth: per-user-key
  - bundleId: shop
    kind: manifest
    url: http://127.0.0.1:28431/shop/manifest
    baseUrl: http://127.0.0.1:28431/shop
    endpoints:
      order: /order
    publish: review
    apiKey: ${env:SHOP_API_KEY}
routes:
  - routeKey: main
    bundles:
      - bundleId: notes
        deny:
          - odd
        overrides:
          echo:
            description: Echo.
      - shop
  - routeKey: outside
    endpointUrl: http://127.0.0.1:28431/outside/mcp?token=${env:OUTSIDE_ENDPOINT_URL_1}
    bundles:
      - shop
    endpointKey: ${env:OUTSIDE_ENDPOINT_KEY}
