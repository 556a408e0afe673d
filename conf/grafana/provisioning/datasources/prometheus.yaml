# For /etc/grafana/provisioning/datasources, unless Grafana already has this data source.
apiVersion: 1
datasources:
  - name: Prometheus (collectd)
    type: prometheus
    access: proxy
    url: http://127.0.0.1:9090
    jsonData:
      timeInterval: 10s
