{{- /*
A StatefulSet cannot resize a claim, but it takes one that is there. So Helm makes it, and never
deletes it. Under `helm template`, where every lookup is empty, it is left to the StatefulSet.
*/ -}}
{{- $live := lookup "apps/v1" "StatefulSet" .Release.Namespace "" -}}
{{- if and $live (not .Values.etcd.endpoints) (not (include "topod.claimIsForeign" .)) -}}
{{- $claim := include "topod.claim" . | fromJson -}}
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: {{ include "topod.claimName" . }}
  labels: {{- include "topod.selector" . | nindent 4 }}
  annotations:
    helm.sh/resource-policy: keep
spec:
  accessModes: [ReadWriteOnce]
  {{- with ternary .Values.volume.storageClass (dig "spec" "storageClassName" "" $claim) (empty $claim) }}
  storageClassName: {{ . | quote }}
  {{- end }}
  resources:
    requests:
      {{- if and $claim (ne $claim.status.phase "Bound") }}
      storage: {{ $claim.spec.resources.requests.storage }}
      {{- else }}
      storage: {{ .Values.volume.size }}
      {{- end }}
{{- end }}
