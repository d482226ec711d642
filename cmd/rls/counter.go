package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"strings"
	"time"

	"rls/internal/admin"
	"rls/internal/certs"
	"rls/internal/descriptors"
	"rls/internal/service"
)

type counterCmd struct {
	Get   counterGetCmd   `cmd:"" help:"Show what a client has used, and what it has left."`
	Reset counterResetCmd `cmd:"" help:"Give a client its whole limit back."`
}

type counterArgs struct {
	descriptorArgs
	Admin   string `default:"127.0.0.1:6070" placeholder:"ADDR" help:"The service's admin port; https://ADDR under TLS."`
	AdminCA string `name:"admin-ca" placeholder:"FILE" help:"The CA of its certificate."`
	tokenFlags
	jsonFlag
}

type (
	counterGetCmd   struct{ counterArgs }
	counterResetCmd struct{ counterArgs }
)

func (counterGetCmd) Help() string {
	return "Example:\n\n  rls counter get edge route=login remote_address=192.0.2.1"
}

func (counterResetCmd) Help() string {
	return "Every replica sees it within 250 ms.\n\nExample:\n\n  rls counter reset edge route=login account=someone@example.com"
}

func (c *counterGetCmd) Run(ctx context.Context, out *console) error {
	return c.run(ctx, out, admin.CounterPath, "rule")
}

func (c *counterResetCmd) Run(ctx context.Context, out *console) error {
	return c.run(ctx, out, admin.ResetPath, green("reset"))
}

func (c *counterArgs) run(ctx context.Context, out *console, path, lead string) error {
	entries, err := descriptors.ParseEntries(c.Entries)
	if err != nil {
		return err
	}
	answer, err := c.post(ctx, path, admin.Descriptor{Domain: c.Domain, Entries: entries})
	if err != nil {
		return err
	}
	var counters service.Counters
	if json.Unmarshal(answer, &counters) != nil || counters.Rule == nil {
		return fmt.Errorf("%s is not the admin port of rls", c.Admin)
	}
	return out.show(c.jsonFlag, counters, true, func() {
		out.printRule(lead, counters.Rule)
		for _, counter := range counters.Limits {
			text := fmt.Sprintf("%d used, %d remaining", counter.Used, counter.Remaining)
			if counter.ResetSeconds > 0 {
				text += fmt.Sprintf(", next slot in %s", time.Duration(counter.ResetSeconds)*time.Second)
			}
			if counter.Remaining == 0 {
				text = red(text)
			}
			out.printf("  %s: %s\n", counter.Limit, text)
		}
	})
}

func (c *counterArgs) post(ctx context.Context, path string, descriptor admin.Descriptor) ([]byte, error) {
	base := strings.TrimSuffix(c.Admin, "/")
	if !strings.Contains(base, "://") {
		base = "http://" + base
	}
	token, tokenErr := c.token()
	roots, rootsErr := certs.Open(certs.Files{CA: c.AdminCA}, slog.Default())
	body, bodyErr := json.Marshal(descriptor)
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, base+path, bytes.NewReader(body))
	if err := errors.Join(tokenErr, rootsErr, bodyErr, err); err != nil {
		return nil, err
	}
	if token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
	}

	client := http.Client{Timeout: 10 * time.Second, Transport: &http.Transport{TLSClientConfig: roots.Client("", false), DisableKeepAlives: true}}
	response, err := client.Do(request)
	if err != nil {
		return nil, fmt.Errorf("%w; is rls running, and is --admin its admin port?", err)
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(io.LimitReader(response.Body, 1<<20))
	switch {
	case response.StatusCode == http.StatusUnauthorized:
		return nil, errors.New("the service wants its token; give it as RLS_TOKEN, --token or --token-file")
	case response.StatusCode == http.StatusNotFound:
		return nil, fmt.Errorf("%s is not the admin port of rls", c.Admin)
	case response.StatusCode != http.StatusOK:
		return nil, errors.New(strings.TrimSpace(string(answer)))
	}
	return answer, err
}
