# From the checkout's root:  docker build -f deploy/Dockerfile -t rls .
FROM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG VERSION=dev
RUN CGO_ENABLED=0 go build -trimpath -ldflags "-s -w -X main.version=$VERSION" -o /out/bin/rls ./cmd/rls \
 && mkdir -p /out/usr/bin && ln -s rls /out/bin/ratelimit && ln -s /bin/rls /out/usr/bin/ratelimit

# The stand-in application of docker-compose.yml.
FROM build AS demo
RUN go build -o /bin/demo ./examples/demo
USER 65532:65532
ENTRYPOINT ["/bin/demo", "-app-only"]

# rls writes no file, so it runs on a read-only root as any user.
FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /out/ /
# This, and not RLS_GRPC and its kin, which would win over the GRPC_PORT of an existing deployment.
ENV PATH=/bin RLS_DEFAULT_HOST=0.0.0.0
USER 65532:65532
EXPOSE 8080 8081 6070
# Under this name and with no command, it has the defaults of envoyproxy/ratelimit. Give it `serve` for its own.
ENTRYPOINT ["/bin/ratelimit"]
