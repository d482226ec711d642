{{- $secrets := dict "redis" .Values.redis.passwordSecret "token" .Values.tokenSecret }}
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "rls.metadata" . | nindent 2 }}
spec:
  replicas: {{ .Values.replicas }}
  strategy:
    rollingUpdate: {maxUnavailable: 0}
  selector:
    matchLabels: {{- include "rls.labels" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "rls.labels" . | nindent 8 }}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "rls.labels" . | nindent 14 }}
      containers:
        - name: rls
          image: {{ .Values.image | quote }}
          args: [serve]
          env:
            - {name: RLS_CONFIG, value: /etc/rls/limits}
            - {name: RLS_REDIS, value: {{ required "redis.url is required, as in redis://redis:6379" .Values.redis.url | quote }}}
            {{- if .Values.redis.passwordSecret }}
            - {name: RLS_REDIS_PASSWORD_FILE, value: /etc/rls/redis/password}
            {{- end }}
            {{- if .Values.tokenSecret }}
            - {name: RLS_TOKEN_FILE, value: /etc/rls/token/token}
            {{- end }}
            {{- range $name, $value := .Values.env }}
            - {name: {{ $name | quote }}, value: {{ $value | quote }}}
            {{- end }}
          ports:
            - {name: grpc, containerPort: 8081}
            - {name: http, containerPort: 8080}
            - {name: admin, containerPort: 6070}
          readinessProbe:
            httpGet: {path: /healthcheck, port: http}
            periodSeconds: 2
          livenessProbe:
            tcpSocket: {port: grpc}
            initialDelaySeconds: 10
          resources: {{ toJson .Values.resources }}
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: limits, mountPath: /etc/rls/limits}
            {{- range $name, $secret := $secrets }}{{ if $secret }}
            - {name: {{ $name }}, mountPath: /etc/rls/{{ $name }}}
            {{- end }}{{ end }}
      volumes:
        - {name: limits, configMap: {name: {{ .Release.Name | quote }}}}
        {{- range $name, $secret := $secrets }}{{ if $secret }}
        - {name: {{ $name }}, secret: {secretName: {{ $secret | quote }}}}
        {{- end }}{{ end }}
