{{/* Short enough for the suffixes that the headless Service and the pods' labels add. */}}
{{- define "topod.name" -}}
{{- $name := ternary .Release.Name (printf "%s-topod" .Release.Name) (contains "topod" .Release.Name) -}}
{{- $name | trunc 50 | trimSuffix "-" -}}
{{- end -}}

{{/* As JSON, the StatefulSet of that name, if there is one; else {}. */}}
{{- define "topod.running" -}}
{{- lookup "apps/v1" "StatefulSet" .Release.Namespace (include "topod.name" .) | toJson -}}
{{- end -}}

{{/* A StatefulSet cannot gain or lose its volume, so with etcd it is another one, unless that of
the plain name already runs without a volume. */}}
{{- define "topod.workload" -}}
{{- $running := include "topod.running" . | fromJson -}}
{{- if and .Values.etcd.endpoints (or (not $running) $running.spec.volumeClaimTemplates) -}}
{{ include "topod.name" . | trunc 49 | trimSuffix "-" }}-ha
{{- else -}}
{{ include "topod.name" . }}
{{- end -}}
{{- end -}}

{{/* The name under which the StatefulSet looks for its claim. */}}
{{- define "topod.claimName" -}}
data-{{ include "topod.name" . }}-0
{{- end -}}

{{/* As JSON, that claim, if there is one; else {}. */}}
{{- define "topod.claim" -}}
{{- lookup "v1" "PersistentVolumeClaim" .Release.Namespace (include "topod.claimName" .) | toJson -}}
{{- end -}}

{{/* Not empty if the claim is there, but Helm did not make it and so cannot change it. */}}
{{- define "topod.claimIsForeign" -}}
{{- with include "topod.claim" . | fromJson -}}
{{- if ne (dig "metadata" "annotations" "meta.helm.sh/release-name" "" .) $.Release.Name }}yes{{ end -}}
{{- end -}}
{{- end -}}

{{- define "topod.selector" -}}
app.kubernetes.io/name: topod
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{- define "topod.labels" -}}
{{ include "topod.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end -}}

{{/* Refuses values with which the pods would fail to start, or would each have jobs of their own. */}}
{{- define "topod.check" -}}
{{- if and (gt (int .Values.replicas) 1) (not .Values.etcd.endpoints) -}}
{{- fail (printf "replicas is %v, but replicas share their jobs only through etcd: set etcd.endpoints" .Values.replicas) -}}
{{- end -}}
{{- if and .Values.tls.clientCertificates (not .Values.tls.secret) -}}
{{- fail "tls.clientCertificates needs tls.secret" -}}
{{- end -}}
{{- if not (or .Values.insecure (and .Values.tls.secret .Values.access.secret)) -}}
{{- fail "set both tls.secret and access.secret, or set insecure=true" -}}
{{- end -}}
{{- end -}}

{{- define "topod.args" -}}
- {{ printf "--listen=%s:7433" .Values.listenHost | quote }}
- {{ printf "--health-listen=%s:7434" .Values.listenHost | quote }}
- {{ printf "--http-listen=%s:7480" .Values.listenHost | quote }}
- --log-format={{ .Values.logFormat }}
- --drain-delay={{ .Values.drainDelay }}
{{- with .Values.etcd }}
{{- if .endpoints }}
- {{ printf "--store=etcd://%s/%s" (join "," .endpoints) .prefix | quote }}
{{- if .tlsSecret }}
- --store-ca=/etc/topod/etcd/ca.crt
{{- if .clientCertificate }}
- --store-cert=/etc/topod/etcd/tls.crt
- --store-key=/etc/topod/etcd/tls.key
{{- end }}
{{- end }}
{{- else }}
- --data-dir=/var/lib/topod/data
{{- end }}
{{- end }}
{{- if .Values.tls.secret }}
- --tls-cert=/etc/topod/tls/tls.crt
- --tls-key=/etc/topod/tls/tls.key
{{- end }}
{{- if .Values.tls.clientCertificates }}
- --tls-client-ca=/etc/topod/tls/ca.crt
{{- end }}
{{- if .Values.access.secret }}
- --access-file=/etc/topod/access/access
{{- end }}
{{- if .Values.insecure }}
- --insecure
{{- end }}
{{- range .Values.extraArgs }}
- {{ . | quote }}
{{- end }}
{{- end -}}
