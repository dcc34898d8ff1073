# Alerts for topod. The first expects a scrape job that is named topod.
groups:
  - name: topod
    rules:
      - alert: TopodDown
        expr: up{job="topod"} == 0 or topod_serving == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} does not serve"
          description: Running workers carry on, but no job can start or restart through it.

      - alert: TopodLoopStuck
        expr: topod_loop_silence_seconds >= 10
        labels: {severity: critical}
        annotations:
          summary: "Loop {{ $labels.loop }} of {{ $labels.instance }} has stopped turning"
          description: Its /healthz fails too. If nothing restarts it, do so.

      - alert: TopodStoreUnreachable
        expr: topod_store_up == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot reach its store"
          description: It answers queries from memory, refuses changes, and replaces no host.

      - alert: TopodStoreFailing
        expr: increase(topod_store_failures_total{operation="commit"}[10m]) > 3
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot store changes"
          description: Its log has the cause, such as a full disk.

      - alert: TopodStoreSlow
        expr: >
          histogram_quantile(0.9, rate(topod_store_duration_seconds_bucket{operation="commit"}[10m])) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Commits at {{ $labels.instance }} take {{ $value | humanizeDuration }}"

      # A status has no series until it first occurs, which increase() alone would miss.
      - alert: TopodInternalErrors
        expr: >
          increase(topod_calls_total{code=~"INTERNAL|DATA_LOSS"}[10m]) > 0
          or (topod_calls_total{code=~"INTERNAL|DATA_LOSS"} unless topod_calls_total offset 10m)
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.method }} fails inside {{ $labels.instance }}"

      - alert: TopodConnectionLimit
        expr: increase(topod_accept_pauses_total[5m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is at its limit of connections"
          description: Raise --max-connections and the limit on open files, or add a replica.

      - alert: TopodReloadFailed
        expr: increase(topod_reload_failures_total[1h]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} refused a new certificate or access file"
          description: It has kept the old one, so a revocation may not have taken effect.

      - alert: TopodCertificateExpiring
        expr: topod_tls_certificate_expiry_timestamp_seconds - time() < 7 * 86400
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The certificate that {{ $labels.instance }} has loaded expires within a week"
          description: Renew it. The daemon takes the new one up by itself.

      # A job that no host has joined is not an alarm. With an access file, the scrape needs a
      # reader's token for this one.
      - alert: TopodHostsMissing
        expr: max by (job_name) (topod_job_hosts_missing > 0 and topod_job_hosts_present > 0)
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Job {{ $labels.job_name }} lacks {{ $value }} of its hosts"
          description: "`topoctl status {{ $labels.job_name }}` names them."

      # A run stays failed until the job is launched again, so that is reported only for an hour.
      - alert: TopodRunDown
        expr: >
          max by (job_name) (
            topod_job_state{state="restarting"}
            or topod_job_state{state=~"failed|hung"}
              and on (job_name) increase(topod_job_failures_total[1h]) > 0
          )
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Job {{ $labels.job_name }} has stopped"
          description: "`topoctl status {{ $labels.job_name }}` has the cause."

      - alert: TopodRunFailsOften
        expr: max by (job_name) (sum without (cause) (increase(topod_job_failures_total[1h]))) > 3.5
        labels: {severity: warning}
        annotations:
          summary: "Job {{ $labels.job_name }} has failed more than three times in an hour"
          description: "`topoctl runs {{ $labels.job_name }}` says who was at fault."

      - alert: TopodReplicaDown
        expr: >
          max by (job_name, replica) (topod_replica_running) == 0
          and on (job_name) topod_job_state{state="running"}
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Replica {{ $labels.replica }} of job {{ $labels.job_name }} is not running"
          description: "`topoctl status {{ $labels.job_name }}` has the cause."
