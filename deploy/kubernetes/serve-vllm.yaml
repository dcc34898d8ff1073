# Serves one model with vLLM on two pods of eight GPUs; a third stands by as a spare.
#
#   topoctl apply chat --tp 8 --pp 2
#   kubectl create secret generic chat-topod --from-file=token --from-file=ca.crt
#   kubectl apply -f serve-vllm.yaml
#
# Only the pod with the first ranks serves HTTP, so only it turns ready, and the Service follows it
# when a spare takes over. For that reason pods start together, and an update waits until you
# delete them.
apiVersion: v1
kind: Service
metadata:
  name: chat
spec:
  selector: {app: chat}
  ports:
    - {name: http, port: 8000}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: chat
spec:
  serviceName: chat
  replicas: 3
  podManagementPolicy: Parallel
  updateStrategy: {type: OnDelete}
  selector:
    matchLabels: {app: chat}
  template:
    metadata:
      labels: {app: chat}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      # These meet the restricted Pod Security level. Any user but root will do.
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        runAsGroup: 1000
        fsGroup: 1000
        seccompProfile: {type: RuntimeDefault}
      initContainers:
        # Copies topoctl with its libraries and loader, so that it runs in any image.
        - name: launcher
          image: topod:0.1.0
          securityContext: &unprivileged
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          command:
            - sh
            - -ec
            - |
              program=$(command -v topoctl)
              cp "$program" $(ldd "$program" | grep -o '/[^ ]*') /launcher/
              mv /launcher/ld-linux* /launcher/ld.so
          volumeMounts:
            - {name: launcher, mountPath: /launcher}
      containers:
        - name: vllm
          image: your-vllm-image
          securityContext: *unprivileged
          command: [/launcher/ld.so, --library-path, /launcher, /launcher/topoctl]
          args:
            - exec
            - chat
            - --engine=vllm
            - --devices=8
            - --max-restarts=100
            - --timeout=30m
            - --
            - vllm
            - serve
            - your-model
          readinessProbe:
            httpGet: {path: /health, port: 8000}
          env:
            - {name: TOPOD_SERVER, value: "topod.topod.svc:7433"}
            - {name: TOPOD_CA, value: /etc/topod/ca.crt}
            - {name: TOPOD_TOKEN_FILE, value: /etc/topod/token}
            # For caches, and for PyTorch, which looks the user up if it has no name.
            - {name: HOME, value: /tmp}
            - {name: USER, value: vllm}
            - name: POD_IP
              valueFrom:
                fieldRef: {fieldPath: status.podIP}
          resources:
            limits:
              nvidia.com/gpu: 8
          volumeMounts:
            - {name: launcher, mountPath: /launcher, readOnly: true}
            - {name: credentials, mountPath: /etc/topod, readOnly: true}
            - {name: shared-memory, mountPath: /dev/shm}
      volumes:
        - {name: launcher, emptyDir: {}}
        - {name: credentials, secret: {secretName: chat-topod}}
        - {name: shared-memory, emptyDir: {medium: Memory}}
