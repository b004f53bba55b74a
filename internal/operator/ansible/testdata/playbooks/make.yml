# Every run changes all that it writes.
- hosts: localhost
  gather_facts: false
  vars:
    here: "{{ ansible_operator_meta.namespace }}"
  tasks:
  - set_fact: {stamp: {run: "run {{ 1000000000 | random }}"}}
  - kubernetes.core.k8s:
      definition:
      - {apiVersion: v1, kind: ConfigMap, metadata: {name: posted, namespace: "{{ here }}"}, data: "{{ stamp }}"}
      - {apiVersion: v1, kind: ConfigMap, metadata: {name: existing, namespace: "{{ here }}"}, data: "{{ stamp }}"}
      - {apiVersion: v1, kind: ConfigMap, metadata: {name: "{{ here }}", namespace: default}, data: "{{ stamp }}"}
      - {apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: "{{ here }}", annotations: "{{ stamp }}"}}
  - kubernetes.core.k8s:
      apply: true
      server_side_apply: {field_manager: test, force_conflicts: true}
      definition: {apiVersion: v1, kind: Secret, metadata: {name: applied, namespace: "{{ here }}"}, stringData: "{{ stamp }}"}
