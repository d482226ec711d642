{{/*
The chart's own volumes, as a YAML list. Each is mounted at /etc/rls/NAME, and never by subPath,
because the kubelet does not update such a mount when its Secret or ConfigMap changes.
*/}}
{{- define "rls.chartVolumes" -}}
{{- $tls := .Values.redis.tls | default dict -}}
- {name: limits, configMap: {name: {{ quote .Release.Name }}}}
{{- with .Values.redis.passwordSecret }}
- {name: redis, secret: {secretName: {{ quote . }}}}
{{- end }}
{{- /* The CA's Secret is often that of Redis itself, whose private key rls must not get. */}}
{{- with $tls.caSecret }}
- name: redis-ca
  secret:
    secretName: {{ quote . }}
    items: [{key: {{ $tls.caKey | default "ca.crt" | quote }}, path: ca.crt}]
{{- end }}
{{- with $tls.clientCertSecret }}
- name: redis-client
  secret:
    secretName: {{ quote . }}
    items: [{key: tls.crt, path: tls.crt}, {key: tls.key, path: tls.key}]
{{- end }}
{{- with .Values.keySecret }}
- name: key
  secret:
    secretName: {{ quote . }}
    items: [{key: secret, path: secret}]
{{- end }}
{{- with .Values.adminTokenSecret }}
- {name: admin-token, secret: {secretName: {{ quote . }}}}
{{- end }}
{{- with .Values.tokenSecret }}
- {name: token, secret: {secretName: {{ quote . }}}}
{{- end }}
{{- end }}
