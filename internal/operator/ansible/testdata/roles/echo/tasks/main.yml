- set_fact:
    whole: "{{ _test_example_com_echo | default(_test_example_com_markedecho) }}"
    whole_spec: "{{ _test_example_com_echo_spec | default(_test_example_com_markedecho_spec) }}"
- kubernetes.core.k8s:
    definition:
      apiVersion: v1
      kind: ConfigMap
      metadata: {name: "{{ ansible_operator_meta.name }}", namespace: "{{ ansible_operator_meta.namespace }}"}
      data:
        top: "{{ someText }}"
        converted: "{{ some_text }}"
        spec: "{{ whole_spec.someText }}"
        object: "{{ whole.spec.someText }}"
        annotation: "{{ whole.metadata.annotations.note }}"
        status: "{{ whole.status.note | default('') }}"
        ipv6_mode: "{{ ipv6_mode }}"
        allowedCIDRs: "{{ allowedCIDRs | join(',') }}"
        allowed_cid_rs: "{{ allowed_cid_rs | join(',') }}"
        keys: "{{ annotations | join(',') }}"
