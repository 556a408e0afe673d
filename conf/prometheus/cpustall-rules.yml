# Needs the relabelling of prometheus.yml and, for keep_firing_for, Prometheus 2.42 or later.
# After changing a limit, run: promtool test rules cpustall-rules-test.yml
groups:
  # The dashboards read these. To see every interval, they run as often as collectd sends.
  - name: cpustall-dashboards
    interval: 10s
    rules:
      # In CPUs for the event cpu, in threads for wait, and in events a second for the rest.
      - record: cpustall:weight:rate
        expr: cpustall_stack_weight_per_second
      - record: cpustall:function_self:rate
        expr: |
          cpustall_function_self_percent / 100
          * on (job, instance, event, scope) group_left cpustall_stack_weight_per_second
      - record: cpustall:function_total:rate
        expr: |
          cpustall_function_total_percent / 100
          * on (job, instance, event, scope) group_left cpustall_stack_weight_per_second
      - record: cpustall:stack:rate
        expr: |
          cpustall_stack_percent / 100
          * on (job, instance, event, scope) group_left cpustall_stack_weight_per_second

      # The label path is a cgroup scope's real path. A long one comes in two parts.
      - record: cpustall:cgroup:info
        expr: |
          group by (instance, scope, path) (
            label_replace(cpustall_cgroup{type=~"path-.*"}, "path", "/$1", "type", "path-(.*)")
            or label_join(
              label_replace(cpustall_cgroup{type=~"head-.*"}, "head", "/$1", "type", "head-(.*)")
              * on (job, instance, scope) group_left (tail)
              label_replace(cpustall_cgroup{type=~"tail-.*"}, "tail", "$1", "type", "tail-(.*)"),
              "path", "", "head", "tail")
          )

  - name: cpustall
    rules:
      # Set these two addresses. Every alert's links start with them.
      - record: cpustall:links:info
        expr: vector(1)
        labels:
          grafana: http://localhost:3000
          runbook: file:///usr/share/doc/cpustall/alerts.md

      # Buckets are weighted by sampling period, so the raw samples are counted apart.
      - alert: CpustallDramLatency
        expr: |
          histogram_quantile(0.99, sum by (instance, source, le) (
            rate(cpustall_memload_cycles_bucket{source=~"dram|remote_dram", scope="all"}[5m])
          )) > 1024
          and on (instance, source)
          sum_over_time(cpustall_memload_samples{scope="all"}[5m]) >= 1000
        for: 5m
        keep_firing_for: 5m
        labels:
          severity: warning
        annotations:
          summary: >-
            p99 of {{ $labels.source }} loads on {{ $labels.instance }} is
            {{ $value | printf "%.0f" }} cycles
          runbook_url: '{{ query "cpustall:links:info" | first | label "runbook" }}#dram-latency'
          dashboard_url: &dashboard "\
            {{ query `cpustall:links:info` | first | label `grafana` }}/d/cpustall-host-prometheus\
            ?var-host={{ $labels.instance | urlquery }}&var-scope={{ or $labels.scope `all` }}\
            {{ with $labels.source }}&var-source={{ . }}{{ end }}\
            {{ with $labels.task }}&var-task={{ . }}{{ end }}"

      - alert: CpustallProbeLatency
        expr: |
          histogram_quantile(0.9, sum by (instance, node, le) (
            rate(cpustall_probe_ns_bucket[5m])
          )) > 768
          and on (instance, node) sum_over_time(cpustall_probe_samples[5m]) >= 1000
        for: 5m
        keep_firing_for: 5m
        labels:
          severity: warning
        annotations:
          summary: >-
            p90 of a load from node {{ $labels.node }} on {{ $labels.instance }} is
            {{ $value | printf "%.0f" }} ns
          runbook_url: '{{ query "cpustall:links:info" | first | label "runbook" }}#probe-latency'
          dashboard_url: *dashboard

      # More than 1% over SlowMs is a p99 over SlowMs, with no rounding to a bucket.
      - alert: CpustallTaskLatency
        expr: |
          sum by (instance, task) (sum_over_time(cpustall_task_slow_samples{scope="all"}[5m]) > 30)
          / sum by (instance, task) (sum_over_time(cpustall_task_samples{scope="all"}[5m])) > 0.01
        for: 5m
        keep_firing_for: 5m
        labels:
          severity: warning
        annotations:
          summary: >-
            {{ $value | humanizePercentage }} of {{ $labels.task }} tasks on {{ $labels.instance }}
            take longer than SlowMs
          runbook_url: '{{ query "cpustall:links:info" | first | label "runbook" }}#task-latency'
          dashboard_url: *dashboard

      # An idle host is frontend bound too, so at least two CPUs' worth must be lost.
      - alert: CpustallFrontendBound
        expr: |
          sum by (instance) (
            avg_over_time(cpustall_metric{type="frontend_stalled_cpus", scope="all"}[5m]) > 2
          ) / sum by (instance) (
            avg_over_time(cpustall_metric{type="busy_cpus", scope="all"}[5m])
          ) > 0.4
        for: 5m
        keep_firing_for: 5m
        labels:
          severity: warning
        annotations:
          summary: >-
            The busy CPUs of {{ $labels.instance }} are {{ $value | humanizePercentage }}
            frontend bound
          runbook_url: '{{ query "cpustall:links:info" | first | label "runbook" }}#frontend-bound'
          dashboard_url: *dashboard

      - alert: CpustallThrottled
        expr: |
          max by (instance, scope) (
            avg_over_time(cpustall_pressure_percent{type="throttled"}[5m])
          ) > 25
        for: 5m
        keep_firing_for: 5m
        labels:
          severity: warning
        annotations:
          summary: >-
            {{ $labels.scope }} on {{ $labels.instance }} is throttled in
            {{ $value | printf "%.0f" }}% of the periods of its CPU quota
          runbook_url: '{{ query "cpustall:links:info" | first | label "runbook" }}#throttled'
          dashboard_url: *dashboard
          cgroup: &cgroup "\
            {{ range printf `cpustall:cgroup:info{instance=%q, scope=%q}`
            $labels.instance $labels.scope | query }}{{ .Labels.path }}{{ end }}"

      # Time spent throttled counts as CPU pressure too, and has its own alert.
      - alert: CpustallCpuStarved
        expr: |
          max by (instance, scope) (
            avg_over_time(cpustall_pressure_percent{type="cpu_some"}[5m])
          ) > 40
          unless on (instance, scope)
          avg_over_time(cpustall_pressure_percent{type="throttled"}[5m]) > 25
        for: 5m
        keep_firing_for: 5m
        labels:
          severity: warning
        annotations:
          summary: >-
            {{ $labels.scope }} on {{ $labels.instance }} waits for a CPU
            {{ $value | printf "%.0f" }}% of the time
          runbook_url: '{{ query "cpustall:links:info" | first | label "runbook" }}#starved-of-cpu'
          dashboard_url: *dashboard
          cgroup: *cgroup

      - alert: CpustallIoPressure
        expr: |
          max by (instance, scope) (
            avg_over_time(cpustall_pressure_percent{type="io_full"}[5m])
          ) > 30
        for: 5m
        keep_firing_for: 5m
        labels:
          severity: warning
        annotations:
          summary: >-
            {{ $labels.scope }} on {{ $labels.instance }} is stalled on I/O
            {{ $value | printf "%.0f" }}% of the time
          runbook_url: '{{ query "cpustall:links:info" | first | label "runbook" }}#io-pressure'
          dashboard_url: *dashboard
          cgroup: *cgroup

      - alert: CpustallMemoryPressure
        expr: |
          max by (instance, scope) (
            avg_over_time(cpustall_pressure_percent{type="memory_full"}[5m])
          ) > 10
        for: 5m
        keep_firing_for: 5m
        labels:
          severity: warning
        annotations:
          summary: >-
            {{ $labels.scope }} on {{ $labels.instance }} is stalled on memory
            {{ $value | printf "%.0f" }}% of the time
          runbook_url: '{{ query "cpustall:links:info" | first | label "runbook" }}#memory-pressure'
          dashboard_url: *dashboard
          cgroup: *cgroup

      # `lock` also holds threads that wait for work, so it has to rise by more than `mutex` does.
      # A scope needs half an hour of history to be compared with.
      - alert: CpustallLockWaits
        expr: |
          max by (instance, scope) (
            avg_over_time(cpustall_wait{type="lock"}[5m])
              > 2 * avg_over_time(cpustall_wait{type="lock"}[1h] offset 10m) + 2
            or
            avg_over_time(cpustall_wait{type="mutex"}[5m])
              > 2 * avg_over_time(cpustall_wait{type="mutex"}[1h] offset 10m) + 0.5
          ) and on (instance, scope) cpustall_wait{type="run_queue"} offset 30m
        for: 5m
        keep_firing_for: 5m
        labels:
          severity: warning
        annotations:
          summary: >-
            {{ $value | printf "%.1f" }} threads of {{ $labels.scope }} on {{ $labels.instance }}
            wait for a lock, over twice as many as in the past hour
          runbook_url: '{{ query "cpustall:links:info" | first | label "runbook" }}#lock-waits'
          dashboard_url: *dashboard
          cgroup: *cgroup

      - alert: CpustallDiskWaits
        expr: |
          max by (instance, scope) (
            avg_over_time(cpustall_wait{type="disk"}[5m])
              > 2 * avg_over_time(cpustall_wait{type="disk"}[1h] offset 10m) + 0.5
          ) and on (instance, scope) cpustall_wait{type="run_queue"} offset 30m
        for: 5m
        keep_firing_for: 5m
        labels:
          severity: warning
        annotations:
          summary: >-
            {{ $value | printf "%.1f" }} threads of {{ $labels.scope }} on {{ $labels.instance }}
            wait for the disk, over twice as many as in the past hour
          runbook_url: '{{ query "cpustall:links:info" | first | label "runbook" }}#disk-waits'
          dashboard_url: *dashboard
          cgroup: *cgroup

      # The window is shorter than `for`, so that one burst does not fire it.
      - alert: CpustallLostSamples
        expr: sum by (instance) (rate(cpustall_drops_total{type="lost_samples"}[2m])) > 10
        for: 5m
        keep_firing_for: 5m
        labels:
          severity: warning
        annotations:
          summary: '{{ $labels.instance }} loses {{ $value | printf "%.0f" }} samples a second'
          runbook_url: '{{ query "cpustall:links:info" | first | label "runbook" }}#lost-samples'
          dashboard_url: *dashboard

      # A signal that is off, or that the hardware lacks, has no series.
      - alert: CpustallSignalStopped
        expr: |
          max by (instance, type) (cpustall_health{
            type=~"counters|topdown|bandwidth|memloads|probe|stacks|symbolizer|tasks|waits|snapshots"
          }) == 0
        for: 5m
        keep_firing_for: 5m
        labels:
          severity: warning
        annotations:
          summary: The {{ $labels.type }} signal on {{ $labels.instance }} has stopped
          runbook_url: '{{ query "cpustall:links:info" | first | label "runbook" }}#signal-stopped'
          dashboard_url: *dashboard

      # A host that was retired is forgotten after six hours.
      - alert: CpustallSilent
        expr: |
          group by (instance) (present_over_time(cpustall_health{type="series"}[6h]))
          unless on (instance) cpustall_health{type="series"}
        for: 5m
        keep_firing_for: 5m
        labels:
          severity: warning
        annotations:
          summary: cpustall on {{ $labels.instance }} sends nothing
          runbook_url: '{{ query "cpustall:links:info" | first | label "runbook" }}#signal-stopped'
          dashboard_url: *dashboard
