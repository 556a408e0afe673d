# For /etc/grafana/provisioning/datasources, unless Grafana already has this data source.
apiVersion: 1
datasources:
  - name: Graphite (collectd)
    type: graphite
    access: proxy
    url: http://127.0.0.1:8080
    jsonData:
      graphiteVersion: '1.1'
