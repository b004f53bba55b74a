- hosts: localhost
  gather_facts: false
  collections: [operator_sdk.util]
  vars:
    self_name: "{{ ansible_operator_meta.name }}"
    here: "{{ ansible_operator_meta.namespace }}"
    runs: "{{ _test_example_com_reporter.status.runs | default([]) + [origin] }}"
  tasks:
  - name: Check the size
    assert: {that: size > 0, fail_msg: "{{ size }} is too small"}
  - k8s_status:
      api_version: test.example.com/v1
      kind: Reporter
      name: "{{ self_name }}"
      namespace: "{{ here }}"
      status: {runs: "{{ runs }}", size: "{{ size }}"}
      replace_lists: true
      conditions: [{type: Available, status: "True", reason: Counted}]
  - operator_sdk.util.k8s_event:
      name: counted
      namespace: "{{ here }}"
      reason: Counted
      message: Another run
      involvedObject: {apiVersion: test.example.com/v1, kind: Reporter, name: "{{ self_name }}", namespace: "{{ here }}"}
  - osdk_metric: {name: reported_size, description: The size., gauge: {set: "{{ size }}"}}
  - requeue_after: {time: 1s}
    when: runs | length < 2
