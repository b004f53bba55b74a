package resolve

import (
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/blang/semver/v4"
	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/interpreter"

	"operon.dev/operon/internal/catalog"
)

// maxRuleCost bounds a rule's work on one operator. A scan of a few hundred properties costs a tenth of it.
const maxRuleCost = 50_000

// smallBundle holds properties on which a rule is tried out.
var smallBundle = slices.Repeat([]map[string]any{
	{"type": catalog.TypePackage, "value": map[string]any{"packageName": "example", "version": "1.0.0"}},
	{"type": catalog.TypeGVK, "value": map[string]any{"group": "example.com", "version": "v1", "kind": "Example"}},
}, 2)

// ruleEnvironment is OLM's. The api module's own cannot limit what a rule from a catalog may cost.
var ruleEnvironment = sync.OnceValues(func() (*cel.Env, error) {
	return cel.NewEnv(
		cel.Variable("properties", cel.ListType(cel.MapType(cel.StringType, cel.DynType))),
		cel.Function("semver_compare", cel.Overload("semver_compare_dyn_dyn",
			[]*cel.Type{cel.DynType, cel.DynType}, cel.IntType, cel.BinaryBinding(compareVersions))),
	)
})

func compareVersions(a, b ref.Val) ref.Val {
	var versions [2]semver.Version
	for i, value := range []ref.Val{a, b} {
		var err error
		if versions[i], err = semver.ParseTolerant(fmt.Sprint(value.Value())); err != nil {
			return types.WrapErr(err)
		}
	}
	return types.Int(versions[0].Compare(versions[1]))
}

// requireRule compiles a CEL rule. An operator on which it fails to evaluate does not pass.
func requireRule(rule string) (*requirement, error) {
	env, err := ruleEnvironment()
	if err != nil {
		return nil, err
	}
	ast, issues := env.Compile(rule)
	if issues.Err() != nil {
		return nil, fmt.Errorf("CEL rule: %w", issues.Err())
	}
	if !ast.OutputType().IsExactType(cel.BoolType) {
		return nil, fmt.Errorf("CEL rule %q is not true or false", rule)
	}
	program, err := env.Program(ast, cel.CostLimit(maxRuleCost))
	if err != nil {
		return nil, fmt.Errorf("CEL rule: %w", err)
	}
	// Left to fail on each bundle in turn, a runaway rule would hold up every resolution, and under "not" pass them all.
	if _, _, err := program.Eval(map[string]any{"properties": smallBundle}); errors.As(err, new(interpreter.EvalCancelledError)) {
		return nil, fmt.Errorf("CEL rule costs more than the limit of %d, even for a bundle of %d properties", maxRuleCost, len(smallBundle))
	}
	return &requirement{
		text: "that passes the rule " + rule,
		matches: func(o *Operator) bool {
			properties := make([]map[string]any, 0, len(o.Properties))
			for _, p := range o.Properties {
				var value any
				if p.Value.Decode(&value) == nil {
					properties = append(properties, map[string]any{"type": p.Type, "value": value})
				}
			}
			result, _, err := program.Eval(map[string]any{"properties": properties})
			return err == nil && result == types.True
		},
	}, nil
}
