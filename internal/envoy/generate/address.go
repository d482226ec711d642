package generate

import (
	"cmp"
	"fmt"
	"net"
	"net/netip"
	"regexp"
	"strconv"
)

// address is a host name or an IP address, with a port.
type address struct {
	Host string
	Port uint16
}

var hostName = regexp.MustCompile(`^[A-Za-z0-9_-]+(\.[A-Za-z0-9_-]+)*\.?$`)

// parseAddress parses the host:port of a flag. defaultHost stands in for a host that is left out.
func parseAddress(flag, text, defaultHost string) (address, error) {
	host, portText, err := net.SplitHostPort(text)
	if err != nil {
		return address{}, fmt.Errorf("%s: %q is not host:port; write it as in localhost:3000 or [::1]:3000", flag, text)
	}
	port, err := strconv.ParseUint(portText, 10, 16)
	if err != nil || port == 0 {
		return address{}, fmt.Errorf("%s: %q is not host:port with a port from 1 to 65535", flag, text)
	}
	a := address{Host: cmp.Or(host, defaultHost), Port: uint16(port)}
	if !a.IsIP() && !hostName.MatchString(a.Host) {
		return address{}, fmt.Errorf("%s: %q is neither a host name nor an IP address", flag, host)
	}
	return a, nil
}

// parseListener is parseAddress for --listen, where Envoy resolves no name.
func parseListener(text string) (address, error) {
	a, err := parseAddress("--listen", text, "0.0.0.0")
	if err != nil {
		return address{}, err
	}
	if a.Host == "localhost" {
		a.Host = loopback
	}
	if !a.IsIP() {
		return address{}, fmt.Errorf("--listen: Envoy listens on an IP address, and %q is a name; write 0.0.0.0 for all addresses", a.Host)
	}
	return a, nil
}

const loopback = "127.0.0.1"

// IsIP reports whether the host needs no DNS.
func (a address) IsIP() bool {
	ip, err := netip.ParseAddr(a.Host)
	return err == nil && ip.Zone() == ""
}
