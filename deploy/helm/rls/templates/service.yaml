apiVersion: v1
kind: Service
metadata: {{- include "rls.metadata" . | nindent 2 }}
spec:
  selector: {{- include "rls.labels" . | nindent 4 }}
  ports:
    - {name: grpc, port: 8081, targetPort: grpc, appProtocol: grpc}
    - {name: http, port: 8080, targetPort: http}
    - {name: http-admin, port: 6070, targetPort: admin}
