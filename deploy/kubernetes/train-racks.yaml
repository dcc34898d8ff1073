# Trains the job of job-spec.yaml, with each tensor group in one rack. Every pod joins as its node,
# and the node's rack label is its location. Six pods are two more than the ranks need: the spares.
#
#   kubectl create secret generic train-topod --from-file=token --from-file=ca.crt
#   kubectl apply -f job-spec.yaml -f train-racks.yaml
#
# Pods cannot see their nodes' labels, so an init container asks the API server. Only that container
# gets the token. Outside the namespace `default`, change it in the ClusterRoleBinding.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: topod-locator
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: topod-locator
rules:
  - {apiGroups: [""], resources: [nodes], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: topod-locator
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: topod-locator}
subjects:
  - {kind: ServiceAccount, name: topod-locator, namespace: default}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: pretrain
spec:
  completions: 6
  parallelism: 6
  backoffLimit: 5
  template:
    spec:
      restartPolicy: Never
      serviceAccountName: topod-locator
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
        # Copies topoctl with its libraries and loader, so that it runs in any training image.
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
        - name: locator
          image: your-image-with-sh-and-kubectl
          securityContext: *unprivileged
          command:
            - sh
            - -ec
            - |
              kubectl get node "$NODE" -o "go-template={{with index .metadata.labels \"$LABEL\"}}{{.}}{{end}}" >/launcher/location
              test -s /launcher/location || { echo "node $NODE has no label $LABEL" >&2; exit 1; }
          env:
            # NVIDIA's label for an NVLink domain.
            - {name: LABEL, value: nvidia.com/gpu.clique}
            - name: NODE
              valueFrom:
                fieldRef: {fieldPath: spec.nodeName}
          volumeMounts:
            - {name: launcher, mountPath: /launcher}
            - {name: api, mountPath: /var/run/secrets/kubernetes.io/serviceaccount, readOnly: true}
      containers:
        - name: train
          image: your-training-image
          securityContext: *unprivileged
          command:
            - sh
            - -ec
            - |
              read -r TOPOD_LOCATION </launcher/location || true
              export TOPOD_LOCATION
              exec /launcher/ld.so --library-path /launcher /launcher/topoctl "$@"
            - sh
          args: [exec, pretrain, --devices=8, --max-restarts=3, --timeout=30m, --, python, train.py]
          env:
            - {name: TOPOD_SERVER, value: "topod.topod.svc:7433"}
            - {name: TOPOD_CA, value: /etc/topod/ca.crt}
            - {name: TOPOD_TOKEN_FILE, value: /etc/topod/token}
            # For caches, and for PyTorch, which looks the user up if it has no name.
            - {name: HOME, value: /tmp}
            - {name: USER, value: trainer}
            - name: TOPOD_HOST
              valueFrom:
                fieldRef: {fieldPath: spec.nodeName}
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
        - {name: credentials, secret: {secretName: train-topod}}
        - {name: shared-memory, emptyDir: {medium: Memory}}
        - name: api
          projected:
            sources:
              - serviceAccountToken: {path: token, expirationSeconds: 600}
              - configMap: {name: kube-root-ca.crt}
