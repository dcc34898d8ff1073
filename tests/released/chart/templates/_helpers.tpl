{{/* Short enough for the suffixes that the headless Service and the pods' labels add. */}}
{{- define "topod.name" -}}
{{- $name := ternary .Release.Name (printf "%s-topod" .Release.Name) (contains "topod" .Release.Name) -}}
{{- $name | trunc 50 | trimSuffix "-" -}}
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
