{{- include "topod.check" . -}}
{{- $secrets := dict "tls" .Values.tls.secret "access" .Values.access.secret "etcd" .Values.etcd.tlsSecret -}}
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ include "topod.workload" . }}
  labels: {{- include "topod.labels" . | nindent 4 }}
spec:
  serviceName: {{ include "topod.name" . }}-replicas
  replicas: {{ .Values.replicas }}
  podManagementPolicy: Parallel
  selector:
    matchLabels: {{- include "topod.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "topod.labels" . | nindent 8 }}
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "7480"
        {{- with .Values.podAnnotations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    spec:
      automountServiceAccountToken: false
      # A Service named topod would otherwise set TOPOD_* variables, which are the daemon's flags.
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 7433
        runAsGroup: 7433
        fsGroup: 7433
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: topod
          image: {{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion | toString) | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args: {{- include "topod.args" . | nindent 12 }}
          ports:
            - {name: grpc, containerPort: 7433}
            - {name: health, containerPort: 7434}
            - {name: http, containerPort: 7480}
          # Liveness never depends on the store: a restart would throw away what a replica can
          # still answer from.
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 10
            timeoutSeconds: 5
          # gRPC health stays SERVING on a replica that has loaded its jobs and then lost etcd.
          readinessProbe:
            grpc: {port: 7434}
            periodSeconds: 2
            timeoutSeconds: 5
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          resources: {{- toYaml .Values.resources | nindent 12 }}
          volumeMounts:
            - {name: data, mountPath: /var/lib/topod}
            {{- range $name, $secret := $secrets }}
            {{- if $secret }}
            - {name: {{ $name }}, mountPath: /etc/topod/{{ $name }}, readOnly: true}
            {{- end }}
            {{- end }}
      volumes:
        {{- if .Values.etcd.endpoints }}
        - {name: data, emptyDir: {}}
        {{- end }}
        {{- range $name, $secret := $secrets }}
        {{- if $secret }}
        - name: {{ $name }}
          secret: {secretName: {{ $secret | quote }}, defaultMode: 288} # 0440
        {{- end }}
        {{- end }}
      affinity:
        {{- if .Values.affinity }}
        {{- toYaml .Values.affinity | nindent 8 }}
        {{- else }}
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels: {{- include "topod.selector" . | nindent 20 }}
        {{- end }}
      imagePullSecrets: {{ toJson .Values.image.pullSecrets }}
      nodeSelector: {{ toJson .Values.nodeSelector }}
      tolerations: {{ toJson .Values.tolerations }}
      priorityClassName: {{ .Values.priorityClassName | quote }}
  {{- if not .Values.etcd.endpoints }}
  {{- with include "topod.running" . | fromJson | dig "spec" "volumeClaimTemplates" list }}
  # They cannot change. claim.yaml resizes the volume.
  volumeClaimTemplates: {{- toYaml . | nindent 4 }}
  {{- else }}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        {{- with .Values.volume.storageClass }}
        storageClassName: {{ . | quote }}
        {{- end }}
        resources:
          requests:
            storage: {{ .Values.volume.size }}
  {{- end }}
  {{- end }}
