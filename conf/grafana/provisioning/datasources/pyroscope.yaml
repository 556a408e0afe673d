# For /etc/grafana/provisioning/datasources, unless Grafana already has this data source.
apiVersion: 1
datasources:
  - name: Pyroscope (cpustall)
    type: grafana-pyroscope-datasource
    access: proxy
    url: http://127.0.0.1:4040
