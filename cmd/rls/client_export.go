package main

import (
	"bufio"
	"context"
	"fmt"
)

type clientExportCmd struct{ filterArgs }

func (clientExportCmd) Help() string {
	return "It exits 1 unless it has printed every record.\n\nExample:\n\n  rls client export > clients.jsonl"
}

func (c *clientExportCmd) Run(ctx context.Context, out *console) error {
	api, err := c.connect()
	if err != nil {
		return err
	}
	lines := bufio.NewWriterSize(out.stdout, 64<<10)
	summary, err := api.Export(ctx, c.filter(), lines)
	flushErr := lines.Flush()
	if err != nil {
		return err
	}
	if flushErr != nil {
		return fmt.Errorf("the export is incomplete: %w", flushErr)
	}
	out.printWarnings(summary.Warnings)
	if !c.JSON {
		fmt.Fprintln(out.stderr, "exported", plural(summary.Exported, "record"))
	}
	return nil
}
