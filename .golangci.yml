version: "2"
run:
  build-tags: [differential, gateway, image, kubernetes, supabase]
linters:
  default: standard
  enable: [bodyclose, copyloopvar, depguard, errorlint, gocritic, intrange, misspell, modernize, noctx, nolintlint, revive, unconvert, unparam, usestdlibvars]
  settings:
    depguard:
      rules:
        yaml:
          files: ["$all", "!**/internal/config/*", "!$test"]
          deny: [{pkg: gopkg.in/yaml.v3, desc: only internal/config reads YAML}]
        descriptors:
          files: ["**/internal/descriptors/*", "!$test"]
          deny: [{pkg: os, desc: the tree is pure}, {pkg: rls/internal/config, desc: config imports the tree}, {pkg: rls/internal/limiter, desc: the tree knows no counters}]
        limiter:
          list-mode: strict
          files: ["**/internal/limiter/**", "!$test"]
          allow: [$gostd, golang.org/x/time, rls/internal/limiter, rls/internal/store$]
        testenv:
          files: ["**/internal/**", "**/cmd/**", "!$test"]
          deny: [{pkg: rls/internal/testenv, desc: "it is for tests, the benchmark and the demo"}]
  exclusions:
    presets: [std-error-handling]
formatters:
  enable: [gofmt]
issues:
  max-same-issues: 0
