# Trains on four pods of eight GPUs, under `topoctl exec`. First declare the job, and give its
# workers a token with the role `worker` and the authority of the daemon's certificate:
#
#   topoctl apply train --tp 8 --dp 4 --hosts 'train-[0-3]' --devices-per-host 8
#   kubectl create secret generic train-topod --from-file=token --from-file=ca.crt
#   kubectl apply -f train-job.yaml
#
# An indexed Job names its pods' hosts train-0 to train-3, so a pod that is made anew has the ranks
# of the one before it. If that one is still terminating, the new one waits for it.
apiVersion: batch/v1
kind: Job
metadata:
  name: train
spec:
  completionMode: Indexed
  completions: 4
  parallelism: 4
  # topoctl restarts failed workers itself. This is for pods that lose their node.
  backoffLimit: 3
  template:
    spec:
      restartPolicy: Never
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
      containers:
        - name: train
          image: your-training-image
          securityContext: *unprivileged
          command: [/launcher/ld.so, --library-path, /launcher, /launcher/topoctl]
          args:
            - exec
            - train
            - --devices=8
            - --max-restarts=3
            - --timeout=30m
            - --
            - python
            - train.py
          env:
            - {name: TOPOD_SERVER, value: "topod.topod.svc:7433"}
            - {name: TOPOD_CA, value: /etc/topod/ca.crt}
            - {name: TOPOD_TOKEN_FILE, value: /etc/topod/token}
            # For caches, and for PyTorch, which looks the user up if it has no name.
            - {name: HOME, value: /tmp}
            - {name: USER, value: trainer}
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
