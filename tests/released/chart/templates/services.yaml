apiVersion: v1
kind: Service
metadata:
  name: {{ include "topod.name" . }}
  labels: {{- include "topod.labels" . | nindent 4 }}
  annotations: {{ toJson .Values.service.annotations }}
spec:
  type: {{ .Values.service.type }}
  selector: {{- include "topod.selector" . | nindent 4 }}
  ports:
    - {name: grpc, port: {{ .Values.service.port }}, targetPort: grpc}
    - {name: http, port: {{ .Values.service.httpPort }}, targetPort: http}
---
# Resolves to every ready replica, so a client that is given this name spreads and fails over itself.
apiVersion: v1
kind: Service
metadata:
  name: {{ include "topod.name" . }}-replicas
  labels: {{- include "topod.labels" . | nindent 4 }}
spec:
  clusterIP: None
  selector: {{- include "topod.selector" . | nindent 4 }}
  ports:
    - {name: grpc, port: 7433, targetPort: grpc}
