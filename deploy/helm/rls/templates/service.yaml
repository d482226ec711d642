apiVersion: v1
kind: Service
metadata: {{- include "rls.metadata" . | nindent 2 }}
    {{- with (.Values.service).labels }}
    {{- include "rls.stringMap" . | trim | nindent 4 }}
    {{- end }}
  {{- with (.Values.service).annotations }}
  annotations: {{- include "rls.stringMap" . | trim | nindent 4 }}
  {{- end }}
spec:
  selector: {{- include "rls.labels" . | nindent 4 }}
  ports:
    - {name: grpc, port: 8081, targetPort: grpc, appProtocol: grpc}
    - {name: http, port: 8080, targetPort: http}
    - {name: http-admin, port: 6070, targetPort: admin}
