# Keeps a job's spec in a ConfigMap, and applies it from there. It needs a token with the role
# `operator`, which the workers never see:
#
#   kubectl create secret generic topod-operator --from-file=token --from-file=ca.crt
#   kubectl apply -f job-spec.yaml
#
# The Job deletes itself when it has run, so apply this file again after a change. The same spec
# changes nothing. A changed one is refused while hosts are present, unless you add --force.
apiVersion: v1
kind: ConfigMap
metadata:
  name: pretrain-spec
data:
  job.yaml: |
    name: pretrain
    parallelism:
      tensor_parallel_size: 16
      data_parallel_size: 2
    keep_together: [tp]
    min_dp: 1
---
apiVersion: batch/v1
kind: Job
metadata:
  name: pretrain-apply
spec:
  ttlSecondsAfterFinished: 60
  template:
    spec:
      restartPolicy: OnFailure
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 7433
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: apply
          image: topod:0.1.0
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          command: [topoctl, apply, -f, /etc/spec/job.yaml]
          env:
            - {name: TOPOD_SERVER, value: "topod.topod.svc:7433"}
            - {name: TOPOD_CA, value: /etc/topod/ca.crt}
            - {name: TOPOD_TOKEN_FILE, value: /etc/topod/token}
          volumeMounts:
            - {name: spec, mountPath: /etc/spec, readOnly: true}
            - {name: credentials, mountPath: /etc/topod, readOnly: true}
      volumes:
        - {name: spec, configMap: {name: pretrain-spec}}
        - {name: credentials, secret: {secretName: topod-operator}}
