# Every worker reports every pipeline's last commit, so these take the maximum over workers, never the sum.
groups:
  - name: gingham
    rules:
      - alert: GinghamWorkerDown
        expr: up{job="gingham"} == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} does not answer Prometheus, or refuses its token."

      - alert: GinghamWorkerUnready
        expr: gingham_ready == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is not ready. Its /readyz says why."

      - alert: GinghamPipelineUnowned
        expr: max by (job, pipeline) (gingham_owner) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "No worker is running {{ $labels.pipeline }}."

      # An owner commits every 30 s even when idle.
      - alert: GinghamPipelineStalled
        expr: time() - max by (job, pipeline) (gingham_last_commit_timestamp_seconds) > 120
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.pipeline }} has stopped committing. See its owner's log."

      # A backlog that is shrinking is a worker catching up, which needs nobody.
      - alert: GinghamFallingBehind
        expr: >-
          max by (job, pipeline) (gingham_lag_messages) > 10000
          and max by (job, pipeline) (deriv(gingham_lag_messages[10m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Events reach {{ $labels.pipeline }} faster than it learns them."

      - alert: GinghamRejectingEvents
        expr: >-
          max by (job, pipeline) (rate(gingham_rejected_total[10m]))
          > 0.05 * max by (job, pipeline) (rate(gingham_events_total[10m]))
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.pipeline }} rejects over 1 event for 20 that it learns. `gingham check` says why."

      - alert: GinghamAlertsUndelivered
        expr: >-
          sum by (job, pipeline, target) (increase(gingham_alerts_total{outcome="dropped"}[30m])) > 0
          or sum by (job, pipeline, target) (increase(gingham_alerts_total{outcome="retried"}[15m])) > 10
        labels: {severity: warning}
        annotations:
          summary: "Change points of {{ $labels.pipeline }} do not reach the {{ $labels.target }}. Try `gingham test-alert`."
