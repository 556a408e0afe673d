# For /etc/grafana/provisioning/dashboards. End the path in prometheus, influxdb or graphite.
apiVersion: 1
providers:
  - name: cpustall
    folder: cpustall
    type: file
    options:
      path: /usr/share/cpustall/grafana/dashboards/prometheus
