package config

import "rls/internal/descriptors"

// Defaults are what the command line says about the limits.
type Defaults struct {
	// Settings apply to a rule unless its file sets them.
	Settings descriptors.Settings
	// IPv6Prefix applies to a key of the type ip unless its file sets ipv6_prefix.
	IPv6Prefix int
	// QuotaMode reports that the service treats every limit as a quota.
	QuotaMode bool
}

// StandardDefaults are those of a command line with no flags.
var StandardDefaults = Defaults{Settings: descriptors.DefaultSettings, IPv6Prefix: descriptors.DefaultIP.IPv6Prefix}

// addressKey returns the key remote_address as it is if no file declares it.
func (d Defaults) addressKey() descriptors.Key {
	key := descriptors.Key{Name: descriptors.AddressKey, Type: descriptors.DefaultIP, From: descriptors.Source{Kind: descriptors.FromAddress}}
	key.Type.IPv6Prefix = d.IPv6Prefix
	return key
}
