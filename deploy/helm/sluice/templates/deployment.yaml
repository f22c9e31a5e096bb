{{- $v := .Values }}
{{- $isLocalCatalog := or (not $v.catalog) (regexMatch "^(sqlite|hadoop$)" $v.catalog) }}
{{- $isLocalWarehouse := or (regexMatch "^(/|\\.|file:)" $v.warehouse) (and $isLocalCatalog (not (contains "://" $v.warehouse))) }}
{{- $isRemote := not (or $isLocalCatalog $isLocalWarehouse) }}
{{- if and (not $v.persistence.enabled) (not $isRemote) }}
{{- fail "without persistence the tables would go with the pod; set a catalog and a warehouse that are elsewhere" }}
{{- end }}
{{- if or (and $isLocalWarehouse $v.warehouse (not (regexMatch "^(file://)?/data/[^.]*$" $v.warehouse))) (and (hasPrefix "sqlite" $v.catalog) (not (hasPrefix "sqlite:////data/" $v.catalog))) }}
{{- fail "a local warehouse or catalog must be on the volume, as /data/warehouse and sqlite:////data/catalog.db are" }}
{{- end }}
{{- range $name, $port := $v.ports }}
{{- if or (not (regexMatch "^[a-z]([a-z0-9-]{0,13}[a-z0-9])?$" $name)) (has $name (list "metrics" "console")) (eq (int $port) 9464) (and $v.console.enabled (eq (int $port) 8080)) }}
{{- fail (printf "ports.%s needs a name of up to 15 small letters, digits and dashes; metrics (9464) and console (8080) are taken" $name) }}
{{- end }}
{{- end }}
{{- if and $v.console.enabled (not $v.secretEnv) (not $v.env) }}
{{- fail "the console needs SLUICE_CONSOLE_TOKEN; name a Secret that has it in secretEnv" }}
{{- end }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "sluice.metadata" . | nindent 2 }}
spec:
  replicas: {{ $v.replicas }}
  # Old and new pods may run together, since the ledger admits each event once.
  strategy:
    type: RollingUpdate
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels:
      {{- include "sluice.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "sluice.selector" . | nindent 8 }}
    spec:
      serviceAccountName: {{ include "sluice.name" . }}
      automountServiceAccountToken: false
      # A Service named sluice would set SLUICE_ variables.
      enableServiceLinks: false
      terminationGracePeriodSeconds: 60
      imagePullSecrets: {{ toJson $v.imagePullSecrets }}
      nodeSelector: {{ toJson $v.nodeSelector }}
      tolerations: {{ toJson $v.tolerations }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      {{- if and $v.persistence.enabled (or (ne $v.persistence.accessMode "ReadWriteMany") (not $isRemote)) }}
      # Only pods of one node can share such a volume, or SQLite's locks.
      affinity:
        podAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels:
                  {{- include "sluice.selector" . | nindent 18 }}
      {{- end }}
      containers:
        - name: sluice
          image: {{ printf "%s:%s" $v.image.repository (toString $v.image.tag) | quote }}
          imagePullPolicy: {{ $v.image.pullPolicy }}
          workingDir: /data
          args:
            - run
            - /etc/sluice/contracts
            - --metrics=:9464
            - --log-format=json
            {{- with $v.catalog }}
            - {{ printf "--catalog=%s" . | quote }}
            {{- end }}
            {{- with $v.warehouse }}
            - {{ printf "--warehouse=%s" . | quote }}
            {{- end }}
            {{- if $v.console.enabled }}
            - --console=:8080
            - --read-only={{ $v.console.readOnly }}
            {{- range $v.console.hosts }}
            - {{ printf "--allow-host=%s" . | quote }}
            {{- end }}
            {{- end }}
            {{- range $v.args }}
            - {{ quote . }}
            {{- end }}
          env: {{ concat (list (dict "name" "XDG_CACHE_HOME" "value" "/data/cache")) $v.env | toJson }}
          envFrom:
            {{- range $v.secretEnv }}
            - secretRef: {name: {{ quote . }}}
            {{- end }}
          ports:
            {{- range $name, $port := include "sluice.ports" . | fromYaml }}
            - {name: {{ quote $name }}, containerPort: {{ $port }}}
            {{- end }}
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            timeoutSeconds: 5
            periodSeconds: 5
          resources: {{ toJson $v.resources }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: contracts, mountPath: /etc/sluice/contracts, readOnly: true}
            - {name: data, mountPath: /data}
            - {name: scratch, mountPath: /tmp}
            {{- range $i, $name := $v.secretFiles }}
            - {name: secret-{{ $i }}, mountPath: {{ printf "/etc/sluice/secrets/%s" $name | quote }}, readOnly: true}
            {{- end }}
      volumes:
        - name: contracts
          configMap: {name: {{ $v.existingConfigMap | default (include "sluice.name" .) | quote }}}
        - name: data
          {{- if $v.persistence.enabled }}
          persistentVolumeClaim: {claimName: {{ $v.persistence.existingClaim | default (include "sluice.name" .) | quote }}}
          {{- else }}
          emptyDir: {}
          {{- end }}
        - name: scratch
          emptyDir: {}
        {{- range $i, $name := $v.secretFiles }}
        - name: secret-{{ $i }}
          secret: {secretName: {{ quote $name }}}
        {{- end }}
