package service

import "rls/internal/descriptors"

// warnOfProxies looks in a match for the signs of a proxy that Envoy does not trust.
func (s *Service) warnOfProxies(m *descriptors.Match) {
	switch {
	case m.LocalAddress:
		s.WarnOfProxy("a client's address is private or loopback")
	case m.ExtraHops:
		s.WarnOfProxy("a forwarded-for list is longer than trusted_hops explains")
	}
}

// WarnOfProxy logs the first sign that all clients may be counted as one proxy. The sign must name no address,
// because logs hold none.
func (s *Service) WarnOfProxy(sign string) {
	s.proxyWarning.Do(func() {
		s.opts.Log.Warn("if there is a proxy or load balancer in front of Envoy, all its clients share one limit; "+
			"set xff_num_trusted_hops in Envoy, or trusted_hops on the key", "sign", sign)
	})
}
