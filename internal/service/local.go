package service

import (
	"context"

	"rls/internal/descriptors"
)

// hasLocalPolicy looks at every node, because a descriptor that brings its own limit needs no rule.
func hasLocalPolicy(tree *descriptors.Tree) bool {
	for _, domain := range tree.Domains {
		if domain.Root.Settings.OnStoreError == descriptors.PolicyLocal {
			return true
		}
		for node := range domain.Root.Below {
			if node.Settings.OnStoreError == descriptors.PolicyLocal {
				return true
			}
		}
	}
	return false
}

// fallsBackLocally reports whether the call is decided locally if the store fails it. Among its rules,
// deny and error come before local, and local before allow. A shadow rule overrules no other.
func (d *decision) fallsBackLocally() bool {
	hasLocal := false
	for i := range d.targets {
		t := &d.targets[i]
		switch t.settings.OnStoreError {
		case descriptors.PolicyLocal:
			hasLocal = true
		case descriptors.PolicyDeny, descriptors.PolicyError:
			if !t.shadow {
				return false
			}
		case descriptors.PolicyAllow:
		}
	}
	return hasLocal
}

// noteDegraded marks the answer of a call that was decided locally, and counts the store's failure.
func (d *decision) noteDegraded(ctx context.Context) {
	if d.call.Degraded() {
		d.answer.Degraded = true
		d.recordFailure(ctx, d.call.StoreErr)
	}
}
