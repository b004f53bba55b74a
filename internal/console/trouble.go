package console

import (
	"context"
	"errors"
	"net"
	"net/http"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"operon.dev/operon/internal/admin"
	"operon.dev/operon/internal/rbac"
)

const statusDisconnected = http.StatusBadGateway

// trouble is an error as the console tells it.
type trouble struct {
	Icon, Title string
	// Advice is in the console's words, and Detail in those of the error.
	Advice, Detail string
	Command        string
	status         int
}

func (t *trouble) Error() string { return t.Title }

func missing(advice string) *trouble {
	return &trouble{Icon: "search", Title: "Not found", Advice: advice, status: http.StatusNotFound}
}

// troubleOf returns nil for no error.
func troubleOf(err error) *trouble {
	if err == nil {
		return nil
	}
	t := &trouble{Icon: "alert", Title: "That did not work", Detail: err.Error(), status: http.StatusUnprocessableEntity}
	denial, denied := rbac.ParseDenial(err.Error())
	var unreachable net.Error
	switch {
	case errors.As(err, &t):
	case errors.Is(err, admin.ErrNoManager):
		t = &trouble{
			Icon: "box", Title: "This cluster has no lifecycle manager", Command: "operon olm install", status: http.StatusNotFound,
			Advice: "Install Operon's with this command, and the page will fill by itself. The console works with OLM too.",
		}
	case apierrors.IsForbidden(err) && denied:
		t.Icon, t.Title, t.Advice, t.status = "lock", "You do not have permission", adviceOn(denial), http.StatusForbidden
	case apierrors.IsUnauthorized(err):
		t.Icon, t.Title, t.status = "lock", "The cluster refuses your credentials", http.StatusForbidden
		t.Advice = "Log in to the cluster again, and then restart the console."
	case apierrors.IsNotFound(err) || errors.Is(err, admin.ErrNotInstalled):
		t.Icon, t.Title, t.status = "search", "Not found", http.StatusNotFound
	case errors.As(err, &unreachable) || errors.Is(err, context.DeadlineExceeded) || apierrors.IsServiceUnavailable(err):
		t.Icon, t.Title, t.status = "offline", "The cluster does not answer", statusDisconnected
		t.Advice = "Check that it runs and that this machine reaches it."
	}
	return t
}

func adviceOn(denial rbac.Denial) string {
	var rights []string
	for _, rule := range denial.Rules {
		rights = append(rights, rbac.Explain(rule))
	}
	advice := "The console acts with your own credentials. Ask an administrator of the cluster"
	if len(rights) > 0 {
		advice += " for a role that lets you " + strings.Join(rights, " and ")
	}
	if denial.Namespace != "" {
		advice += " in namespace " + denial.Namespace
	}
	return advice + "."
}

func troublePage(t *trouble) *page {
	return &page{template: "trouble", title: t.Title, data: t, status: t.status}
}
