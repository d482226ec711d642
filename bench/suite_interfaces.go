package main

import "rls/internal/testenv"

func (b *bench) interfaces(s *testenv.Session) {
	heading("Other interfaces and inputs, in decisions a second", names(b.contenders, "On spread, unless it says otherwise")...)
	report := func(name string, results []figures) {
		cells := make([]string, len(b.contenders))
		for i, f := range results {
			if cells[i] = thousands(f.rate); f.failed > 0 {
				cells[i] += " (" + percent(f.failed) + " failed)"
			}
		}
		row(append([]string{name}, cells...)...)
	}
	calls := spread.overGRPC()
	report("`/json`", b.compareOn(s, b.contenders, spread.overJSON(), b.redis))

	certs, overTLS := testenv.NewCertificates(s), calls
	overTLS.tls = certs.ClientConfig(s)
	report("gRPC under TLS", b.compareOn(s, b.contenders, overTLS, b.redis,
		"GRPC_SERVER_USE_TLS=true", "GRPC_SERVER_TLS_CERT="+certs.Cert, "GRPC_SERVER_TLS_KEY="+certs.Key))

	for _, w := range []workload{manyDescriptors(10), manyDescriptors(100), longValues(1000), longValues(30_000)} {
		report(w.name, b.compareOn(s, b.contenders, w.overGRPC(), b.redis))
	}
	for _, variant := range [][2]string{
		{"`algorithm: fixed`", "RLS_ALGORITHM=fixed"},
		{"`algorithm: token_bucket`", "RLS_ALGORITHM=token_bucket"},
		{"`response_headers: true`", "RLS_RESPONSE_HEADERS=true"},
		{"`--key-secret`", "RLS_KEY_SECRET=secret"},
		{"the embedded store", "RLS_REDIS=embedded"},
	} {
		report(variant[0], b.compareOn(s, b.contenders[:1], calls, b.redis, variant[1]))
	}
}
