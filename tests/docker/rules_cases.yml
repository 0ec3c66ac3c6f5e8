# For `promtool test rules`. Each series lasts an hour, and each case lists all that fires after 40 minutes.
rule_files: [../../docker/prometheus/rules.yml]
tests:
  - name: a healthy pair, one catching up on a backlog
    interval: 1m
    input_series:
      - {series: 'up{job="gingham",instance="a"}', values: 1x60}
      - {series: 'gingham_ready{job="gingham",instance="a"}', values: 1x60}
      - {series: 'gingham_owner{job="gingham",instance="a",pipeline="p"}', values: 1x60}
      - {series: 'gingham_owner{job="gingham",instance="b",pipeline="p"}', values: 0x60}
      - {series: 'gingham_last_commit_timestamp_seconds{job="gingham",instance="a",pipeline="p"}', values: 0+60x60}
      - {series: 'gingham_last_commit_timestamp_seconds{job="gingham",instance="b",pipeline="p"}', values: 0x60}
      - {series: 'gingham_lag_messages{job="gingham",pipeline="p"}', values: 9000000-100000x60}
      - {series: 'gingham_events_total{job="gingham",pipeline="p"}', values: 0+1000x60}
      - {series: 'gingham_rejected_total{job="gingham",pipeline="p"}', values: 0+1x60}
      - {series: 'gingham_alerts_total{job="gingham",pipeline="p",target="webhook",outcome="retried"}', values: 0x30 3x30}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 40m, exp_samples: []}

  - name: everything wrong
    interval: 1m
    input_series:
      - {series: 'up{job="gingham",instance="b"}', values: 0x60}
      - {series: 'gingham_ready{job="gingham",instance="a"}', values: 0x60}
      - {series: 'gingham_owner{job="gingham",pipeline="p"}', values: 0x60}
      - {series: 'gingham_last_commit_timestamp_seconds{job="gingham",pipeline="p"}', values: 0x60}
      - {series: 'gingham_lag_messages{job="gingham",pipeline="p"}', values: 0+100000x60}
      - {series: 'gingham_events_total{job="gingham",pipeline="p"}', values: 0x60}
      - {series: 'gingham_rejected_total{job="gingham",pipeline="p"}', values: 0+100x60}
      - {series: 'gingham_alerts_total{job="gingham",pipeline="p",target="webhook",outcome="retried"}', values: 0+1x60}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 40m
        exp_samples:
          - {labels: '{alertname="GinghamWorkerDown"}', value: 1}
          - {labels: '{alertname="GinghamWorkerUnready"}', value: 1}
          - {labels: '{alertname="GinghamPipelineUnowned"}', value: 1}
          - {labels: '{alertname="GinghamPipelineStalled"}', value: 1}
          - {labels: '{alertname="GinghamFallingBehind"}', value: 1}
          - {labels: '{alertname="GinghamRejectingEvents"}', value: 1}
          - {labels: '{alertname="GinghamAlertsUndelivered"}', value: 1}
