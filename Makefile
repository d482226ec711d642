export PATH := $(PATH):$(CURDIR)/.tools/bin
VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo dev)
FUZZTIME ?= 3m

.PHONY: test test-valkey lint fuzz demo dist

test: ## every test, with the race detector; installs the programs that they need
	scripts/tools.sh cc redis-server envoy envoy-1.38 nutcracker curl nginx node chromium helm promtool docker-compose
	RLS_TEST_ALL=1 go test -race -count=1 -p=1 -timeout=30m ./...

test-valkey: ## the stores' tests again, on Valkey
	scripts/tools.sh valkey-server envoy nutcracker
	RLS_TEST_ALL=1 RLS_TEST_REDIS=valkey-server go test -count=1 ./internal/store

lint:
	scripts/tools.sh golangci-lint node
	GOLANGCI_LINT_CACHE=$(CURDIR)/.tools/lint-cache golangci-lint run
	go vet -tags differential,gateway,image,kubernetes,supabase ./...
	npm ci --ignore-scripts --no-audit
	npm run lint

fuzz:
	set -e; for target in wire:Decode config:Load descriptors:KeyTypes descriptors:Patterns payload:Read envoy/check:Run; do \
		go test ./internal/$${target%:*} -run '^$$' -fuzz Fuzz$${target#*:} -fuzztime $(FUZZTIME) -fuzzminimizetime 20x; \
	done

demo: ## Envoy, Redis, rls and a stand-in application, on loopback
	@scripts/tools.sh redis-server envoy
	@go run ./examples/demo

dist: ## release archives, in dist/
	rm -rf dist
	set -e; for target in linux-amd64 linux-arm64 darwin-amd64 darwin-arm64; do \
		name=rls-$(VERSION)-$$target; \
		CGO_ENABLED=0 GOOS=$${target%-*} GOARCH=$${target#*-} go build -trimpath -ldflags '-s -w -X main.version=$(VERSION)' -o dist/$$name/rls ./cmd/rls; \
		cp -R README.md CHANGELOG.md docs schema dist/$$name; \
		tar -C dist -czf dist/$$name.tar.gz $$name; \
		rm -r dist/$$name; \
	done
	cd dist && shasum -a 256 *.tar.gz > SHA256SUMS
