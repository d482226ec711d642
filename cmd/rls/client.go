package main

import (
	"errors"
	"unicode/utf8"

	"rls/internal/admin"
	"rls/internal/clients"
	"rls/internal/descriptors"
)

type clientCmd struct {
	Set    clientSetCmd    `cmd:"" help:"Give a client an attribute, its own number for a limit, an anchor or an exemption."`
	Unset  clientUnsetCmd  `cmd:"" help:"Remove parts of a client's record, or all of it."`
	Ban    clientBanCmd    `cmd:"" help:"Deny every call of a client, or of a range of addresses."`
	Unban  clientUnbanCmd  `cmd:"" help:"Lift a client's ban and its penalty."`
	Show   clientShowCmd   `cmd:"" help:"Show a client's record, and its usage under each limit."`
	List   clientListCmd   `cmd:"" help:"List records."`
	Export clientExportCmd `cmd:"" help:"Print records as JSON lines."`
	Import clientImportCmd `cmd:"" help:"Load exported records, or ban a list of addresses."`
}

// clientArgs name one client of a running service.
type clientArgs struct {
	Domain string `arg:"" help:"The client's domain."`
	Entry  string `arg:"" name:"key=value" help:"The client, as in tenant=acme. The value of an ip key may be a CIDR range."`
	adminFlags
	jsonFlag
}

func (a *clientArgs) client() (clients.Client, error) {
	entries, err := descriptors.ParseEntries([]string{a.Entry})
	if err != nil {
		return clients.Client{}, err
	}
	if !utf8.ValidString(a.Entry) {
		return clients.Client{}, errors.New("the client is not UTF-8 text") // JSON would turn it into another client.
	}
	return clients.Client{Domain: a.Domain, Key: entries[0].Key, Value: entries[0].Value}, nil
}

// lifetime is the value of --for. It is empty for no end.
type lifetime string

// UnmarshalText refuses an empty value too, so that an unset shell variable does not make a ban permanent.
func (l *lifetime) UnmarshalText(text []byte) error {
	*l = lifetime(text)
	_, err := admin.ParseLifetime(string(text))
	return err
}

// partFlags apply to each part that a command sets.
type partFlags struct {
	For  lifetime `env:"-" placeholder:"DURATION" help:"How long it lasts, as in 30s, 1h or 7d. By default it stays until it is removed."`
	Note string   `env:"-" placeholder:"TEXT" help:"The reason. It is kept in the record, and logged."`
}

func (f partFlags) newPart(kind clients.Kind, name, value string) admin.NewPart {
	part := admin.NewPart{PartName: admin.PartName{Kind: kind, Name: name}, Value: value, Note: f.Note}
	if f.For != "" {
		part.For = new(string(f.For))
	}
	return part
}
