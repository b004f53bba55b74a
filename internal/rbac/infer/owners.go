package infer

import (
	"slices"
	"strings"

	"golang.org/x/tools/go/ssa"

	"operon.dev/operon/internal/rbac/infer/flow"
)

// ownerRule covers what the OwnerReferencesPermissionEnforcement admission
// plugin asks for: a blocking reference takes the right to update the owner's
// finalizers, and changing the owners of an existing object the right to delete it.
func ownerRule(_ *reader, call flow.Call) func(site) {
	switch {
	case isHelper(call) && (call.Name == "SetControllerReference" || call.Name == "SetOwnerReference"):
		return func(s site) {
			if s.reown(s.Arg(1)); s.blocks() {
				s.needFinalizers(s.objects(s.Arg(0)))
			}
		}
	case isHelper(call) && (call.Name == "RemoveOwnerReference" || call.Name == "RemoveControllerReference"):
		return func(s site) { s.reown(s.Arg(1)) }
	case call.Package == metaPackage && call.Name == "NewControllerRef":
		return func(s site) {
			kinds := s.named(s.origins(s.Arg(1)), "Kind")
			if len(kinds) == 0 || slices.ContainsFunc(kinds, func(k kind) bool { return k.unknown != "" }) {
				kinds = s.kindsOf(s.origins(s.Arg(0)))
			}
			s.needFinalizers(s.known(kinds))
		}
	case call.Receiver != nil && (call.Name == "SetOwnerReferences" || call.Name == "WithOwnerReferences"):
		return func(s site) { s.reown(s.Receiver) }
	case call.Type == "OwnerReferenceApplyConfiguration" && call.Name == "WithBlockOwnerDeletion":
		return func(s site) { s.needBlockingReference(s.Receiver, s.Arg(0)) }
	}
	return nil
}

// blocks reports whether a controllerutil helper sets blockOwnerDeletion.
func (s site) blocks() bool {
	byDefault := strings.Contains(s.Name, "Controller")
	if len(s.Args) < 4 {
		return byDefault
	}
	options := s.Items(s.origins(s.Arg(3)))
	for _, option := range options {
		calls := s.Calls(option)
		if len(calls) != 1 || calls[0].Name != "WithBlockOwnerDeletion" || s.mayBeTrue(s.Origins(calls[0].Arg(0), option.Frame)) {
			return true
		}
	}
	return byDefault && len(literalElements(s.Arg(3))) == 0
}

func (s site) needFinalizers(owners []kind) {
	for _, k := range owners {
		s.needOn(k, "finalizers", " blocks its deletion", "update")
	}
}

// needBlockingReference covers an owner reference that is written out by hand.
func (s site) needBlockingReference(reference, block ssa.Value) {
	if !s.mayBeTrue(s.origins(block)) {
		return
	}
	s.Name = "a reference to an owner"
	s.needFinalizers(s.known(each(s.reader, "reference", s.origins(reference), func(n *flow.Node) []kind {
		return pair(groupsOf(s.fieldTexts(n, "APIVersion")), s.fieldTexts(n, "Kind"), "Kind")
	})))
}
