# Needs the relabelling of prometheus.yml and, for keep_firing_for, Prometheus 2.42 or later.
# After changing a limit, run: promtool test rules cpustall-rules-test.yml
groups:
  - name: cpustall
    rules:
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
          runbook_url: file:///usr/share/doc/cpustall/alerts.md#dram-latency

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
          runbook_url: file:///usr/share/doc/cpustall/alerts.md#probe-latency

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
          runbook_url: file:///usr/share/doc/cpustall/alerts.md#task-latency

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
          runbook_url: file:///usr/share/doc/cpustall/alerts.md#frontend-bound

      # The window is shorter than `for`, so that one burst does not fire it.
      - alert: CpustallLostSamples
        expr: sum by (instance) (rate(cpustall_drops_total{type="lost_samples"}[2m])) > 10
        for: 5m
        keep_firing_for: 5m
        labels:
          severity: warning
        annotations:
          summary: '{{ $labels.instance }} loses {{ $value | printf "%.0f" }} samples a second'
          runbook_url: file:///usr/share/doc/cpustall/alerts.md#lost-samples

      # A signal that is off, or that the hardware lacks, has no series.
      - alert: CpustallSignalStopped
        expr: |
          max by (instance, type) (
            cpustall_health{type=~"counters|topdown|memloads|probe|stacks|tasks|snapshots"}
          ) == 0
        for: 5m
        keep_firing_for: 5m
        labels:
          severity: warning
        annotations:
          summary: The {{ $labels.type }} signal on {{ $labels.instance }} has stopped
          runbook_url: file:///usr/share/doc/cpustall/alerts.md#signal-stopped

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
          runbook_url: file:///usr/share/doc/cpustall/alerts.md#signal-stopped
