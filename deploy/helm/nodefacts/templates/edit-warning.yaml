{{- if and (include "nodefacts.enabled" .) .Values.editWarning.enabled }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {{- include "nodefacts.clusterMetadata" (dict "root" . "name" "nodefacts-edit-warning" "component" "master") | nindent 2 }}
spec:
  failurePolicy: Ignore
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [nodes]}
  matchConditions:
    - name: not-the-master
      expression: request.userInfo.username != "system:serviceaccount:{{ include "nodefacts.namespace" . }}:nodefacts-master"
    {{- include "nodefacts.notARegistration" . | nindent 4 }}
  variables:
    # From the new object, so that `nodefacts prune`, which drops the list too, gets no warning.
    - name: owned
      expression: >-
        object.metadata.?annotations[?"nodefacts.nfd.node.kubernetes.io/feature-labels"].orValue("")
        .split(",").map(key, key.contains("/") ? key : "feature.node.kubernetes.io/" + key)
    - name: edited
      expression: >-
        variables.owned.filter(key, oldObject.metadata.?labels[?key].orValue("/")
        != object.metadata.?labels[?key].orValue("/"))
  validations:
    - expression: size(variables.edited) == 0
      messageExpression: >-
        "nodefacts makes " + variables.edited[0] + " from this node's facts and will put it back.
        To see its origin: nodefacts explain " + object.metadata.name + " " + variables.edited[0]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {{- include "nodefacts.clusterMetadata" (dict "root" . "name" "nodefacts-edit-warning" "component" "master") | nindent 2 }}
spec:
  policyName: nodefacts-edit-warning
  validationActions: [Warn]
{{- end }}
