apiVersion: 1
providers:
  - name: gingham
    type: file
    options:
      path: /etc/grafana/dashboards
