package infer

import (
	"strings"

	"golang.org/x/tools/go/ssa"

	"operon.dev/operon/internal/rbac"
	"operon.dev/operon/internal/rbac/infer/flow"
)

// readSettings notes what changes the meaning of calls elsewhere, and what needs permissions by being named at all.
func (r *reader) readSettings(instruction ssa.Instruction) {
	if store, ok := instruction.(*ssa.Store); ok {
		if address, ok := store.Addr.(*ssa.FieldAddr); ok && within(packageOf(address), controllerRuntime) {
			r.readCacheSetting(store, fieldName(address))
		}
	}
	for _, operand := range instruction.Operands(nil) {
		fn, ok := (*operand).(*ssa.Function)
		if !ok || fn.Pkg == nil {
			continue
		}
		switch fn.Pkg.Pkg.Path() + "." + fn.Name() {
		case controllerRuntime + "/pkg/metrics/filters.WithAuthenticationAndAuthorization":
			const why = "the metrics endpoint checks its callers"
			s := r.sites(instruction)[0]
			s.need(Cluster, rbac.Rule("authentication.k8s.io", "tokenreviews", "create"), why, nil)
			s.need(Cluster, rbac.Rule("authorization.k8s.io", "subjectaccessreviews", "create"), why, nil)
		case clientGo + "/tools/remotecommand.NewWebSocketExecutor", clientGo + "/tools/portforward.NewSPDYOverWebsocketDialer":
			r.webSockets = true
		}
	}
}

func packageOf(address *ssa.FieldAddr) string {
	pkg, _ := flow.TypeName(address.X.Type())
	return pkg
}

// eventGroups holds the API group that each package's recorders write to.
var eventGroups = map[string]string{
	clientGo + "/tools/record":          "",
	clientGo + "/tools/events":          "events.k8s.io",
	clientGo + "/tools/internal/events": "events.k8s.io",
	controllerRuntime + "/pkg/recorder": "events.k8s.io",
}

// eventRule covers both generations of recorder. They patch an event that repeats.
func eventRule(_ *reader, call flow.Call) func(site) {
	group, ok := eventGroups[call.Package]
	if !ok || call.Name != "Event" && !strings.HasSuffix(call.Name, "Eventf") {
		return nil
	}
	return func(s site) {
		s.need(Cluster, rbac.Rule(group, "events", "create", "patch"), s.Name+" records an event", nil)
	}
}

// electionRule covers the locks that are made by a call.
func electionRule(_ *reader, call flow.Call) func(site) {
	switch {
	case call.Package == clientGo+"/tools/leaderelection/resourcelock" && strings.HasPrefix(call.Name, "New") && call.Receiver == nil:
		return func(s site) {
			for _, lock := range s.constants(s.texts(s.origins(s.Arg(0))), "kind of lock") {
				s.needLock(lock)
			}
		}
	case call.Package == managerPackage && strings.HasPrefix(call.Name, "AndFrom"), // a file may turn it on
		call.Package == controllerRuntime+"/pkg/leaderelection" && call.Name == "NewResourceLock":
		return func(s site) { s.needLock("leases") }
	}
	return nil
}

func (s site) needManagerElection(options, enabled ssa.Value) {
	if !s.mayBeTrue(s.origins(enabled)) {
		return
	}
	s.needLock("leases")
	for _, n := range s.origins(options) {
		for _, lock := range s.fieldTexts(n, "LeaderElectionResourceLock") {
			s.needLock(lock)
		}
		if set := s.fieldTexts(n, "LeaderElectionNamespace"); len(set) == 1 && set[0] != "" && isConstant(set[0]) {
			s.unknown("leader election is in the namespace "+set[0]+", which may not be the operator's own", nil)
		}
	}
}

// needLock notes leader election by a lock such as "leases" or "configmapsleases".
func (s site) needLock(lock string) {
	const why = "leader election"
	for resource, group := range map[string]string{"leases": "coordination.k8s.io", "configmaps": "", "endpoints": ""} {
		if strings.Contains(lock, resource) && isConstant(lock) {
			s.need(OwnNamespace, rbac.Rule(group, resource, "create", "get", "update"), why, nil)
			s.need(OwnNamespace, rbac.Rule("", "events", "create"), why, nil)
		}
	}
}
