package main

import (
	"errors"
	"log/slog"

	"rls/internal/admin"
	"rls/internal/app"
	"rls/internal/certs"
)

// adminFlags say how to reach a running service.
type adminFlags struct {
	Admin string `default:"${admin_addr}" placeholder:"ADDR" help:"Address of the service's admin port. Write https://ADDR if it uses TLS."`
	adminCredentials
}

// adminCredentials are what a command needs beside the address.
type adminCredentials struct {
	AdminCA string `name:"admin-ca" placeholder:"FILE" help:"CA that verifies the admin port's certificate."`
	app.TokenOptions
}

func (f adminFlags) connect() (admin.Client, error) { return f.connectTo(f.Admin) }

func (c adminCredentials) connectTo(addr string) (admin.Client, error) {
	token, tokenErr := c.ReadAdminPortToken()
	roots, rootsErr := certs.Open(certs.Files{CA: c.AdminCA}, slog.Default())
	if err := errors.Join(tokenErr, rootsErr); err != nil {
		return admin.Client{}, err
	}
	return admin.Client{Addr: addr, Token: token, TLS: roots.Client("", false)}, nil
}
