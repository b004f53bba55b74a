version: "2"

run:
  build-tags: [realcluster, peers]

linters:
  default: standard
  enable: [depguard, errorlint, misspell, unconvert]
  exclusions:
    presets: [std-error-handling]
    rules:
      # Tests and their helper packages may stand up anything.
      - {linters: [depguard], path: '(_test\.go$|test/|^internal/testenv/)'}
  settings:
    # Data flows one way (docs/architecture.md). Each rule names a stage and those that lie upstream of it.
    depguard:
      rules:
        upstream-of-rbac:
          files: ["**/internal/{home,gomod,version,atomicfs,progress,manifest,certs}/**"]
          deny: [{pkg: operon.dev/operon/internal/rbac, desc: it lies downstream}]
        upstream-of-image:
          files: ["**/internal/{home,gomod,version,atomicfs,progress,manifest,certs,rbac}/**"]
          deny: [{pkg: operon.dev/operon/internal/image, desc: it lies downstream}]
        upstream-of-project:
          files: ["**/internal/{home,gomod,version,atomicfs,progress,manifest,certs,rbac,image}/**"]
          deny: [{pkg: operon.dev/operon/internal/project, desc: it lies downstream}]
        upstream-of-bundle:
          files: ["**/internal/{home,gomod,version,atomicfs,progress,manifest,certs,rbac,image,project}/**"]
          deny: [{pkg: operon.dev/operon/internal/bundle, desc: it lies downstream}]
        upstream-of-catalog:
          files: ["**/internal/{home,gomod,version,atomicfs,progress,manifest,certs,rbac,image,project,bundle}/**"]
          deny: [{pkg: operon.dev/operon/internal/catalog, desc: it lies downstream}]
        upstream-of-resolve:
          files: ["**/internal/{home,gomod,version,atomicfs,progress,manifest,certs,rbac,image,project,bundle,catalog}/**"]
          deny: [{pkg: operon.dev/operon/internal/resolve, desc: it lies downstream}]
        upstream-of-install:
          files: ["**/internal/{home,gomod,version,atomicfs,progress,manifest,certs,rbac,image,project,bundle,catalog,resolve}/**"]
          deny: [{pkg: operon.dev/operon/internal/install, desc: it lies downstream}]
        upstream-of-kube:
          files: ["**/internal/{home,gomod,version,atomicfs,progress,manifest,certs,rbac,image,project,bundle,catalog,resolve,install}/**"]
          deny: [{pkg: operon.dev/operon/internal/kube, desc: it lies downstream}]
        upstream-of-manager:
          files: ["**/internal/{home,gomod,version,atomicfs,progress,manifest,certs,rbac,image,project,bundle,catalog,resolve,install,kube}/**"]
          deny: [{pkg: operon.dev/operon/internal/manager, desc: it lies downstream}]
        upstream-of-operator:
          files: ["**/internal/{home,gomod,version,atomicfs,progress,manifest,certs,rbac,image,project,bundle,catalog,resolve,install,kube,manager}/**"]
          deny: [{pkg: operon.dev/operon/internal/operator, desc: it lies downstream}]
        upstream-of-cluster:
          files: ["**/internal/{home,gomod,version,atomicfs,progress,manifest,certs,rbac,image,project,bundle,catalog,resolve,install,kube,manager,operator}/**"]
          deny: [{pkg: operon.dev/operon/internal/cluster, desc: it lies downstream}]
        upstream-of-admin:
          files: ["**/internal/{home,gomod,version,atomicfs,progress,manifest,certs,rbac,image,project,bundle,catalog,resolve,install,kube,manager,operator,cluster}/**"]
          deny: [{pkg: operon.dev/operon/internal/admin, desc: it lies downstream}]
        upstream-of-workflow:
          files: ["**/internal/{home,gomod,version,atomicfs,progress,manifest,certs,rbac,image,project,bundle,catalog,resolve,install,kube,manager,operator,cluster,admin}/**"]
          deny: [{pkg: operon.dev/operon/internal/workflow, desc: it lies downstream}]
        upstream-of-console:
          files: ["**/internal/{home,gomod,version,atomicfs,progress,manifest,certs,rbac,image,project,bundle,catalog,resolve,install,kube,manager,operator,cluster,admin,workflow}/**"]
          deny: [{pkg: operon.dev/operon/internal/console, desc: it lies downstream}]
        upstream-of-cli:
          files: ["**/internal/{home,gomod,version,atomicfs,progress,manifest,certs,rbac,image,project,bundle,catalog,resolve,install,kube,manager,operator,cluster,admin,workflow,console}/**"]
          deny: [{pkg: operon.dev/operon/internal/cli, desc: it lies downstream}]
        no-cluster-access:
          files: ["**/internal/{home,gomod,version,atomicfs,progress,manifest,certs,rbac,image,project,bundle,catalog,resolve,install}/**"]
          deny:
            - {pkg: k8s.io/client-go/rest, desc: only the outermost packages talk to a cluster}
            - {pkg: k8s.io/client-go/dynamic, desc: only the outermost packages talk to a cluster}
            - {pkg: k8s.io/client-go/kubernetes$, desc: only the outermost packages talk to a cluster}
            - {pkg: sigs.k8s.io/controller-runtime, desc: only the outermost packages talk to a cluster}
        embedded-kubernetes:
          files: ["$all", "!**/internal/cluster/server/**", "!**/cmd/operon-cluster/**"]
          deny:
            - {pkg: k8s.io/kubernetes, desc: only operon-cluster links Kubernetes itself}
            - {pkg: operon.dev/operon/internal/cluster/server, desc: only operon-cluster links Kubernetes itself}

formatters:
  enable: [gofmt]
