# promtool test rules alerts_test.yml
rule_files: [alerts.yml]
tests:
  - name: only a job that has some of its hosts is reported, and once for all replicas
    interval: 1m
    input_series:
      - {series: 'topod_job_hosts_missing{instance="a",job_name="chat"}', values: 2x10}
      - {series: 'topod_job_hosts_present{instance="a",job_name="chat"}', values: 6x10}
      - {series: 'topod_job_hosts_missing{instance="b",job_name="chat"}', values: 2x10}
      - {series: 'topod_job_hosts_present{instance="b",job_name="chat"}', values: 6x10}
      - {series: 'topod_job_hosts_missing{instance="a",job_name="idle"}', values: 8x10}
      - {series: 'topod_job_hosts_present{instance="a",job_name="idle"}', values: 0x10}
    alert_rule_test:
      - {alertname: TopodHostsMissing, eval_time: 4m, exp_alerts: []}
      - alertname: TopodHostsMissing
        eval_time: 6m
        exp_alerts:
          - exp_labels: {job_name: chat, severity: warning}
            exp_annotations:
              summary: Job chat lacks 2 of its hosts
              description: "`topoctl status chat` names them."

  - name: the first internal error is reported, and then forgotten
    interval: 1m
    input_series:
      - {series: 'topod_calls_total{instance="a",method="GetJob",code="INTERNAL"}', values: _x20 1x30}
      - {series: 'topod_calls_total{instance="a",method="GetJob",code="NOT_FOUND"}', values: 0+9x50}
    alert_rule_test:
      - alertname: TopodInternalErrors
        eval_time: 22m
        exp_alerts:
          - exp_labels: {instance: a, method: GetJob, code: INTERNAL, severity: warning}
            exp_annotations: {summary: GetJob fails inside a}
      - {alertname: TopodInternalErrors, eval_time: 40m, exp_alerts: []}

  - name: a run that has failed is reported for an hour, and one that restarted at once is not
    interval: 1m
    input_series:
      - {series: 'topod_job_state{job_name="dead",state="hung"}', values: _x10 1x80}
      - {series: 'topod_job_failures_total{job_name="dead",cause="hung"}', values: 0x9 1x80}
      - {series: 'topod_job_state{job_name="healed",state="restarting"}', values: _x10 1 stale}
      - {series: 'topod_job_failures_total{job_name="healed",cause="hung"}', values: 0x9 1x80}
    alert_rule_test:
      - alertname: TopodRunDown
        eval_time: 16m
        exp_alerts:
          - exp_labels: {job_name: dead, severity: warning}
            exp_annotations:
              summary: Job dead has stopped
              description: "`topoctl status dead` has the cause."
      - {alertname: TopodRunDown, eval_time: 80m, exp_alerts: []}

  - name: failures add up over their causes, but not over the daemons that report them
    interval: 1m
    input_series:
      - {series: 'topod_job_failures_total{instance="a",job_name="chat",cause="hung"}', values: 0x60 2x20}
      - {series: 'topod_job_failures_total{instance="b",job_name="chat",cause="hung"}', values: 0x60 2x20}
      - {series: 'topod_job_failures_total{instance="a",job_name="chat",cause="host_lost"}', values: 0x70 2x10}
    alert_rule_test:
      - {alertname: TopodRunFailsOften, eval_time: 65m, exp_alerts: []}
      - alertname: TopodRunFailsOften
        eval_time: 75m
        exp_alerts:
          - exp_labels: {job_name: chat, severity: warning}
            exp_annotations:
              summary: Job chat has failed more than three times in an hour
              description: "`topoctl runs chat` says who was at fault."

  - name: a replica is missed only while others run
    interval: 1m
    input_series:
      - {series: 'topod_job_state{job_name="chat",state="running"}', values: 1x20}
      - {series: 'topod_replica_running{job_name="chat",replica="0"}', values: 1x20}
      - {series: 'topod_replica_running{job_name="chat",replica="1"}', values: 0x20}
      - {series: 'topod_job_state{job_name="idle",state="idle"}', values: 1x20}
      - {series: 'topod_replica_running{job_name="idle",replica="0"}', values: 0x20}
    alert_rule_test:
      - alertname: TopodReplicaDown
        eval_time: 11m
        exp_alerts:
          - exp_labels: {job_name: chat, replica: "1", severity: warning}
            exp_annotations:
              summary: Replica 1 of job chat is not running
              description: "`topoctl status chat` has the cause."
