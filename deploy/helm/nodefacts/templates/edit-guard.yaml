{{- /* An upgrade with --reuse-values from a release without this value leaves it unset. */}}
{{- if and (include "nodefacts.enabled" .) (dig "enabled" true (.Values.editGuard | default dict)) }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {{- include "nodefacts.clusterMetadata" (dict "root" . "name" "nodefacts-edit-guard" "component" "master") | nindent 2 }}
spec:
  # A fault in this policy must never stop a write to a Node.
  failurePolicy: Ignore
  matchConstraints:
    resourceRules:
      # Labels can be written through the status too.
      - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [nodes, nodes/status]}
  matchConditions:
    - name: not-the-master
      expression: request.userInfo.username != "system:serviceaccount:{{ include "nodefacts.namespace" . }}:nodefacts-master"
    - name: not-a-kubelets-status
      expression: >-
        !(request.?subResource.orValue("") == "status"
        && "system:nodes" in request.userInfo.?groups.orValue([]))
    {{- include "nodefacts.notARegistration" . | nindent 4 }}
  variables:
    - name: records
      expression: oldObject.metadata.?annotations.orValue({})
    # The master writes these two annotations where protection differs from the default.
    - name: protected
      expression: >-
        (variables.records[?"nodefacts.nfd.node.kubernetes.io/protected"]
        .orValue("{{ .Files.Get "files/protected-labels.txt" | trim | replace "\n" "," }}")
        + "," + variables.records[?"nodefacts.nfd.node.kubernetes.io/selected"].orValue("")).split(",")
    # NVIDIA's DRA driver writes gpu.clique too. It would not start if it could not change the
    # label, and it deletes the label when it stops, which is refused.
    - name: isDraDriver
      expression: request.userInfo.username.contains("kubeletplugin")
    - name: edited
      expression: >-
        variables.protected.filter(key, oldObject.metadata.?labels[?key].hasValue()
        && oldObject.metadata.labels[key] != object.metadata.?labels[?key].orValue("/")
        && !(key == "nvidia.com/gpu.clique" && variables.isDraDriver))
        + ["nvidia.com/gpu.clique"].filter(key, oldObject.metadata.?labels[?key].hasValue()
        && !object.metadata.?labels[?key].hasValue())
    # `nodefacts prune` drops a key from the list in the patch that removes it, and may do so.
    - name: owned
      expression: >-
        (request.?options.?fieldManager.orValue("") == "nodefacts" ? object : oldObject)
        .metadata.?annotations[?"nodefacts.nfd.node.kubernetes.io/feature-labels"].orValue("").split(",")
    - name: refused
      expression: >-
        variables.edited.filter(key, key in variables.owned
        || key.replace("feature.node.kubernetes.io/", "") in variables.owned)
  validations:
    - expression: size(variables.refused) == 0
      reason: Forbidden
      messageExpression: >-
        "nodefacts owns " + variables.refused[0] + ", and pods may end without it. Change the fact or rule
        that makes it, which this shows: nodefacts explain " + object.metadata.name + " " + variables.refused[0]
        + ". To keep pods off the node, use kubectl cordon or a taint. In an emergency, stop nodefacts-master
        and run: kubectl delete validatingadmissionpolicybinding nodefacts-edit-guard"
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {{- include "nodefacts.clusterMetadata" (dict "root" . "name" "nodefacts-edit-guard" "component" "master") | nindent 2 }}
spec:
  policyName: nodefacts-edit-guard
  validationActions: [Deny]
{{- end }}
