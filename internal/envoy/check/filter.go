package check

import (
	"rls/internal/descriptors"
	"rls/internal/envoy/model"
)

// checkFilter judges a filter's own settings. calls says whether it sends anything.
func (c *checker) checkFilter(filter *model.Filter, calls bool) {
	// If the filter sends anything, its domain is checked on the routes that do not override it.
	if !calls && filter.Domain != "" {
		c.domain(filter.Domain, filter.DomainAt)
	}
	if service := filter.Service; service.Fault != "" {
		c.errorf(service.FaultAt, "every call to rls fails, because %s", service.Fault)
	}
	if filter.FailsOpen {
		c.warnf(filter.At, CodeFailsOpen, "the filter fails open: no limit holds while rls is down or slow; set failure_mode_deny: true")
	}
	c.checkShare(filter.At, filter.Enabled, "ask rls about")
	c.checkShare(filter.At, filter.Enforced, "obey rls on")
	if filter.RequestType != "" {
		c.warnf(filter.At, CodeRequestType, "the filter limits only %s requests; remove request_type to limit all", filter.RequestType)
	}
}

func (c *checker) checkShare(at descriptors.Position, share model.Share, verb string) {
	if share.Fraction < 1 {
		c.warnf(at, CodePartlyEnforced, "%s makes Envoy %s %.4g%% of requests", share.Setting, verb, 100*share.Fraction)
	}
}

func (c *checker) checkReader(reader *model.Reader) {
	if service := reader.Service; service.Fault != "" {
		c.errorf(service.FaultAt, "every call to the body reader fails, because %s", service.Fault)
	}
	if reader.FailsOpenAt != nil {
		c.warnf(*reader.FailsOpenAt, CodeReaderFailsOpen, "the body reader fails open: a request that it did not read is not counted; remove failure_mode_allow")
	}
	if reader.NoAddressAt != nil {
		c.warnf(*reader.NoAddressAt, CodeReaderAddress, "the body reader cannot tell clients apart, so the slow bodies of one can shut out the others; set request_attributes: [source.address]")
	}
	if reader.PartialBodyAt != nil {
		c.warnf(*reader.PartialBodyAt, CodePartialBody, "the body reader sees only the start of a large body, so padding hides a field; use BUFFERED")
	}
}

// domain returns the domain that Envoy names at a position, or reports that no file has it and returns nil.
func (c *checker) domain(name string, at descriptors.Position) *descriptors.Domain {
	domain := c.tree.Domain(name)
	if domain == nil {
		if c.unknownDomains[name] == "" {
			c.unknownDomains[name] = c.diagnose(name, nil)
		}
		c.errorf(at, "every request is admitted, because %s", c.unknownDomains[name])
		return nil
	}
	c.domains[domain] = true
	return domain
}
