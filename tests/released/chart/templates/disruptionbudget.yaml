apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ include "topod.name" . }}
  labels: {{- include "topod.labels" . | nindent 4 }}
spec:
  maxUnavailable: {{ .Values.maxUnavailable }}
  selector:
    matchLabels: {{- include "topod.selector" . | nindent 6 }}
