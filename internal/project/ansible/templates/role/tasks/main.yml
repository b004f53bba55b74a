# This runs when a resource changes, and when an object that it made is changed or deleted.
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
