# For /etc/grafana/provisioning/datasources, unless Grafana already has this data source.
apiVersion: 1
datasources:
  - name: InfluxDB (collectd)
    type: influxdb
    access: proxy
    url: http://127.0.0.1:8086
    jsonData:
      dbName: collectd
      httpMode: POST
      timeInterval: 10s
