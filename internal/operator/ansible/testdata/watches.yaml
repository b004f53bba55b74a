- {group: test.example.com, version: v1, kind: Echo, role: echo, watchAnnotationsChanges: true}
- {group: test.example.com, version: v1, kind: MarkedEcho, role: echo, markUnsafe: true, watchAnnotationsChanges: true}
- group: test.example.com
  version: v1
  kind: Maker
  playbook: playbooks/make.yml
  watchClusterScopedResources: true
- group: test.example.com
  version: v1
  kind: Guard
  playbook: playbooks/guard.yml
  manageStatus: false
  finalizer:
    name: test.example.com/guard
    vars: {leaving: true}
- {group: test.example.com, version: v1, kind: Reporter, playbook: playbooks/report.yml, vars: {origin: "${TEST_ORIGIN}"}}
