{{- include "rls.check" . }}
{{- $chartVolumes := include "rls.chartVolumes" . | fromYamlArray -}}
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "rls.metadata" . | nindent 2 }}
spec:
  {{- if not (.Values.autoscaling).enabled }}
  replicas: {{ .Values.replicas }}
  {{- end }}
  strategy:
    rollingUpdate: {maxUnavailable: 0}
  selector:
    matchLabels: {{- include "rls.labels" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "rls.labels" . | nindent 8 }}
        {{- with .Values.podLabels }}
        {{- include "rls.stringMap" . | trim | nindent 8 }}
        {{- end }}
      {{- with .Values.podAnnotations }}
      annotations: {{- include "rls.stringMap" . | trim | nindent 8 }}
      {{- end }}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      {{- with .Values.imagePullSecrets }}
      imagePullSecrets: {{ toJson . }}
      {{- end }}
      {{- with .Values.priorityClassName }}
      priorityClassName: {{ quote . }}
      {{- end }}
      {{- with .Values.nodeSelector }}
      nodeSelector: {{- include "rls.stringMap" . | trim | nindent 8 }}
      {{- end }}
      {{- with .Values.tolerations }}
      tolerations: {{ toJson . }}
      {{- end }}
      {{- with .Values.affinity }}
      affinity: {{ toJson . }}
      {{- end }}
      topologySpreadConstraints: {{- include "rls.topologySpreadConstraints" . | trim | nindent 8 }}
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: rls
          image: {{ .Values.image | quote }}
          args: [serve]
          env: {{- include "rls.env" . | trim | nindent 12 }}
          ports:
            - {name: grpc, containerPort: 8081}
            - {name: http, containerPort: 8080}
            - {name: admin, containerPort: 6070}
          readinessProbe:
            httpGet: {path: /healthcheck, port: http}
            periodSeconds: 2
          # Not /healthcheck, which fails until Redis has worked once. A restart would not help with that.
          livenessProbe:
            tcpSocket: {port: grpc}
            initialDelaySeconds: 10
          resources: {{ toJson .Values.resources }}
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            {{- range $chartVolumes }}
            - {name: {{ .name }}, mountPath: /etc/rls/{{ .name }}, readOnly: true}
            {{- end }}
            {{- range .Values.extraVolumeMounts }}
            - {{ toJson . }}
            {{- end }}
      volumes:
        {{- range concat $chartVolumes (.Values.extraVolumes | default list) }}
        - {{ toJson . }}
        {{- end }}
