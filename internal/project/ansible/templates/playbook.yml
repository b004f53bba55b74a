# This runs when a resource changes, and when an object that it made is changed or deleted.
# Each key of the spec is a variable, spelled as in the resource, and beats those under vars.
- hosts: localhost
  gather_facts: false
  collections:
  - kubernetes.core
  - operator_sdk.util
  vars:
    greeting: Hello
  tasks:
  - name: Keep the greeting in a ConfigMap
    kubernetes.core.k8s:
      definition:
        apiVersion: v1
        kind: ConfigMap
        metadata:
          name: "{{ ansible_operator_meta.name }}-NAME"
          namespace: "{{ ansible_operator_meta.namespace }}"
        data:
          greeting: "{{ greeting }}"
