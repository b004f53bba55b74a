package validate

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/blang/semver/v4"
	"github.com/operator-framework/api/pkg/constraints"

	"operon.dev/operon/internal/bundle"
)

func (c *checker) dependencies() {
	for i, dependency := range c.Dependencies {
		if err := checkDependency(dependency); err != nil {
			c.fail("dependency", place{dependency.Source, fmt.Sprintf("dependencies[%d]", i)}, "dependency of type %q: %v; correct or remove it", dependency.Type, err)
		}
	}
	for i, property := range c.Properties {
		if property.Type == "" || len(property.Value) == 0 {
			c.fail("property", place{property.Source, fmt.Sprintf("properties[%d]", i)}, "a property lacks its type or value; give it both")
		}
	}
}

func checkDependency(dependency bundle.Property) error {
	if dependency.Type == constraints.OLMConstraintType {
		constraint, err := constraints.Parse(dependency.Value)
		if err != nil {
			return err
		}
		return checkConstraint(constraint)
	}
	var value struct{ PackageName, Group, Version, Kind, Label string }
	if err := json.Unmarshal(dependency.Value, &value); err != nil {
		return errors.New("its value must map names to quoted text")
	}
	switch dependency.Type {
	case "olm.package":
		return checkPackage(value.PackageName, value.Version)
	case "olm.gvk":
		return checkAPI(value.Group, value.Version, value.Kind)
	case "olm.label":
		if value.Label == "" {
			return errors.New("its label is empty")
		}
		return nil
	}
	return errors.New("the known types are olm.package, olm.gvk, olm.label and olm.constraint")
}

func checkPackage(name, versions string) error {
	if name == "" || versions == "" {
		return errors.New("it needs a packageName and a range of versions")
	}
	if _, err := semver.ParseRange(versions); err != nil {
		return fmt.Errorf(`%q is no range like ">=1.2.0 <2.0.0"`, versions)
	}
	return nil
}

func checkAPI(parts ...string) error {
	if slices.Contains(parts, "") {
		return errors.New("it needs a group, a version and a kind")
	}
	return nil
}

func checkConstraint(constraint constraints.Constraint) error {
	var results []error
	if constraint.Cel != nil {
		_, err := constraints.NewCelEnvironment().Validate(constraint.Cel.Rule)
		results = append(results, err)
	}
	if p := constraint.Package; p != nil {
		results = append(results, checkPackage(p.PackageName, p.VersionRange))
	}
	if api := constraint.GVK; api != nil {
		results = append(results, checkAPI(api.Group, api.Version, api.Kind))
	}
	for _, compound := range []*constraints.CompoundConstraint{constraint.All, constraint.Any, constraint.Not} {
		if compound == nil {
			continue
		}
		var inner []error
		for _, each := range compound.Constraints {
			inner = append(inner, checkConstraint(each))
		}
		results = append(results, errors.Join(inner...))
	}
	if len(results) != 1 {
		return errors.New("a constraint has exactly one of cel, gvk, package, all, any and not")
	}
	return results[0]
}
