package admin

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	operatorsv1 "github.com/operator-framework/api/pkg/operators/v1"
	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"operon.dev/operon/internal/install"
	"operon.dev/operon/internal/kube"
	"operon.dev/operon/internal/manager/membership"
	"operon.dev/operon/internal/manifest"
)

// MadeForLabel names the package for which a command made an OperatorGroup or a catalog. Only such are removed with it.
const MadeForLabel = "operon.dev/made-for"

// groupName is that of the OperatorGroups that commands make. A fixed name keeps two commands from making two.
const groupName = "operon"

// InstallMode says which namespaces an operator is to watch. The zero value leaves the choice open.
type InstallMode struct {
	Type v1alpha1.InstallModeType
	// Namespaces are those of SingleNamespace and MultiNamespace.
	Namespaces []string
}

// ParseInstallMode reads AllNamespaces, OwnNamespace, SingleNamespace=NAME or MultiNamespace=NAME,NAME.
func ParseInstallMode(text string) (InstallMode, error) {
	name, list, _ := strings.Cut(text, "=")
	mode := InstallMode{Type: v1alpha1.InstallModeType(name)}
	mode.Namespaces = slices.Compact(slices.Sorted(strings.FieldsFuncSeq(list, func(r rune) bool { return r == ',' || r == ' ' })))
	switch count := len(mode.Namespaces); {
	case count == 0 && (text == "" || mode.Type == v1alpha1.InstallModeTypeAllNamespaces || mode.Type == v1alpha1.InstallModeTypeOwnNamespace),
		count == 1 && mode.Type == v1alpha1.InstallModeTypeSingleNamespace,
		count >= 1 && mode.Type == v1alpha1.InstallModeTypeMultiNamespace:
		return mode, nil
	}
	return mode, errors.New("write AllNamespaces, OwnNamespace, SingleNamespace=NAME or MultiNamespace=NAME,NAME")
}

func (m InstallMode) String() string {
	return strings.TrimSuffix(string(m.Type)+"="+strings.Join(m.Namespaces, ","), "=")
}

// targets returns the namespaces to watch, of which none means all.
func (m InstallMode) targets(namespace string, csv *v1alpha1.ClusterServiceVersion) []string {
	if m.Type == v1alpha1.InstallModeTypeOwnNamespace ||
		m.Type == "" && (install.Target{Namespace: namespace}).CheckInstallModes(csv) != nil {
		return []string{namespace}
	}
	return m.Namespaces
}

// Placement is where an operator will run.
type Placement struct {
	Target install.Target
	// Objects are the Namespace and OperatorGroup to apply first, where they are missing.
	Objects []manifest.Object
}

// Place works out how a package's CSV can run in a namespace. It keeps an OperatorGroup that is there,
// except that one made for this package alone follows the package's install modes.
func Place(ctx context.Context, cluster *kube.Cluster, namespace, pkg string, csv *v1alpha1.ClusterServiceVersion, mode InstallMode) (Placement, error) {
	var placement Placement
	var groups operatorsv1.OperatorGroupList
	if err := cluster.List(ctx, &groups, client.InNamespace(namespace)); kube.IgnoreAbsent(err) != nil {
		return placement, err
	}
	wanted := install.Target{Namespace: namespace, Group: groupName, TargetNamespaces: mode.targets(namespace, csv)}
	if len(groups.Items) > 0 {
		group, err := membership.Of(ctx, cluster, namespace)
		if err == nil {
			placement.Target, err = group.Target()
		}
		if err != nil {
			return placement, err
		}
		err = placement.Target.CheckInstallModes(csv)
		if mode.Type != "" && !slices.Equal(placement.Target.TargetNamespaces, wanted.TargetNamespaces) {
			err = fmt.Errorf("it does not target what %s asks for", mode)
		}
		if err == nil {
			return placement, nil
		}
		if alone, _ := aloneIn(ctx, cluster, namespace, pkg); !alone || !madeFor(group, pkg) {
			return placement, fmt.Errorf("OperatorGroup %s/%s does not fit: %w; choose another namespace with --namespace", namespace, group.Name, err)
		}
	} else if found, err := cluster.Find(ctx, client.ObjectKey{Name: namespace}, &corev1.Namespace{}); err == nil && !found {
		placement.Objects = append(placement.Objects, install.Built(corev1.SchemeGroupVersion.WithKind("Namespace"), &corev1.Namespace{Name: namespace}))
	}
	if err := wanted.CheckInstallModes(csv); err != nil {
		return placement, fmt.Errorf("%w; choose a mode that it supports with --install-mode", err)
	}
	group := &operatorsv1.OperatorGroup{ObjectMeta: MadeFor(pkg, namespace, groupName)}
	group.Spec.TargetNamespaces = wanted.TargetNamespaces
	placement.Target = wanted
	placement.Objects = append(placement.Objects, install.Built(operatorsv1.GroupVersion.WithKind(operatorsv1.OperatorGroupKind), group))
	return placement, nil
}

// MadeFor returns the metadata of an object that a command makes for one package.
func MadeFor(pkg, namespace, name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: namespace, Name: name, Labels: map[string]string{MadeForLabel: install.LabelValue(pkg)}}
}

func madeFor(object metav1.Object, pkg string) bool {
	return object.GetLabels()[MadeForLabel] == install.LabelValue(pkg)
}

// aloneIn tells whether a namespace has no other operator than pkg.
func aloneIn(ctx context.Context, cluster *kube.Cluster, namespace, pkg string) (bool, error) {
	operators, err := Operators(ctx, cluster, namespace)
	return err == nil && !slices.ContainsFunc(operators, func(o Operator) bool { return o.Package != pkg }), err
}
