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
