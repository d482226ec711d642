# Envoy, rls, Redis and a stand-in application:  docker compose -f deploy/docker-compose.yml up --build
# rls and the application share Envoy's network, as in one pod, so envoy.yaml needs no change.
name: rls
services:
  envoy:
    image: envoyproxy/envoy:v1.40-latest
    command: [-c, /etc/envoy/envoy.yaml]
    volumes: [./envoy.yaml:/etc/envoy/envoy.yaml:ro]
    ports: ["127.0.0.1:10000:10000"] # the only port that is published

  rls:
    build: {context: .., dockerfile: deploy/Dockerfile}
    command: [serve, --config, /config, --redis, "redis://redis:6379", --grpc, "127.0.0.1:8081", --http, "127.0.0.1:8080", --admin, "127.0.0.1:6070"]
    volumes: [../config:/config:ro] # the directory: a file that is mounted alone does not follow an editor's rename
    network_mode: service:envoy
    read_only: true
    depends_on: [redis]

  redis:
    image: redis:7
    command: [redis-server, --appendonly, "yes", --maxmemory-policy, noeviction] # counts survive a restart, and none is thrown out
    volumes: [counts:/data]

  app:
    build: {context: .., dockerfile: deploy/Dockerfile, target: demo}
    network_mode: service:envoy

volumes:
  counts:
