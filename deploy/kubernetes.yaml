# Two servers on a Postgres of your own. Set the image and the public URL, and create the Secrets
# `hooklane`, `hooklane-tls` and `hooklane-public-tls` first, as in docs/deploying.md.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: hooklane
spec:
  replicas: 2
  strategy:
    rollingUpdate:
      maxSurge: 1
      maxUnavailable: 0
  selector:
    matchLabels:
      app.kubernetes.io/name: hooklane
  template:
    metadata:
      labels:
        app.kubernetes.io/name: hooklane
    spec:
      # Requests in flight are finished first, and an endpoint's timeout can be 2 minutes.
      terminationGracePeriodSeconds: 150
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        fsGroup: 65532
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: hooklane
          image: registry.example.com/hooklane:0.2.0
          args:
            - --database-url-file=/run/hooklane/secrets/database-url
            - --encryption-key-file=/run/hooklane/secrets/encryption-key
            - --admin-token-file=/run/hooklane/secrets/admin-token
            - --tls-cert=/run/hooklane/tls/tls.crt
            - --tls-key=/run/hooklane/tls/tls.key
            - --public-listen=0.0.0.0:7443
            - --public-url=https://hooks.example.com
            - --public-tls-cert=/run/hooklane/public-tls/tls.crt
            - --public-tls-key=/run/hooklane/public-tls/tls.key
            - --metrics-listen=0.0.0.0:7421
            - --log-format=json
          ports:
            - { name: api, containerPort: 7420 }
            - { name: public, containerPort: 7443 }
            - { name: metrics, containerPort: 7421 }
          # Nothing is answered while the schema is migrated.
          startupProbe:
            httpGet: { path: /healthz, port: api, scheme: HTTPS }
            periodSeconds: 2
            failureThreshold: 150
          livenessProbe:
            httpGet: { path: /healthz, port: api, scheme: HTTPS }
            timeoutSeconds: 5
          readinessProbe:
            httpGet: { path: /readyz, port: api, scheme: HTTPS }
            periodSeconds: 2
          lifecycle:
            # The server stops accepting at SIGTERM, so let the Service drop this pod first.
            preStop:
              exec:
                command: [sleep, "5"]
          resources:
            requests: { cpu: 500m, memory: 256Mi }
            limits: { memory: 1Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - { name: secrets, mountPath: /run/hooklane/secrets, readOnly: true }
            - { name: tls, mountPath: /run/hooklane/tls, readOnly: true }
            - { name: public-tls, mountPath: /run/hooklane/public-tls, readOnly: true }
            # For a database URL with sslrootcert.
            - { name: tmp, mountPath: /tmp }
      volumes:
        - name: tmp
          emptyDir: {}
        - name: secrets
          secret: { secretName: hooklane }
        - name: tls
          secret: { secretName: hooklane-tls }
        - name: public-tls
          secret: { secretName: hooklane-public-tls }
---
apiVersion: v1
kind: Service
metadata:
  name: hooklane
spec:
  selector:
    app.kubernetes.io/name: hooklane
  ports:
    - { name: api, port: 7420, targetPort: api }
---
# For customers: the portal, and the API for owners' tokens.
apiVersion: v1
kind: Service
metadata:
  name: hooklane-public
spec:
  type: LoadBalancer
  # Keeps each client's address, by which its connections are limited.
  externalTrafficPolicy: Local
  selector:
    app.kubernetes.io/name: hooklane
  ports:
    - { name: public, port: 443, targetPort: public }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: hooklane
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: hooklane
