apiVersion: v2
name: rls
description: An Envoy-compatible rate limit service with exact sliding windows
type: application
version: 0.2.0
