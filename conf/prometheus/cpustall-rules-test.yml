# promtool test rules cpustall-rules-test.yml
# In each test, host "bad" is in trouble from minute 10 to minute 30, with a short respite that must
# not clear the alert. The other hosts must never fire.
rule_files:
  - cpustall-rules.yml
evaluation_interval: 1m

tests:
  - name: DRAM latency clears when the host goes idle, and needs more than a few samples
    interval: 1m
    input_series:
      - series: cpustall_memload_cycles_bucket{instance="bad",source="dram",scope="all",le="1024"}
        values: 1000+1000x29 30000+0x29
      - series: cpustall_memload_cycles_bucket{instance="bad",source="dram",scope="all",le="2048"}
        values: 1000+1000x9 11500+1500x8 24500+1000x1 27000+1500x8 39000+0x29
      - series: cpustall_memload_cycles_bucket{instance="bad",source="dram",scope="all",le="+Inf"}
        values: 1000+1000x9 11500+1500x8 24500+1000x1 27000+1500x8 39000+0x29
      - series: cpustall_memload_samples{instance="bad",source="dram",scope="all"}
        values: 1000x29 0x29
      - series: cpustall_memload_cycles_bucket{instance="few",source="dram",scope="all",le="1024"}
        values: 0+0x59
      - series: cpustall_memload_cycles_bucket{instance="few",source="dram",scope="all",le="2048"}
        values: 9000+9000x59
      - series: cpustall_memload_cycles_bucket{instance="few",source="dram",scope="all",le="+Inf"}
        values: 9000+9000x59
      - series: cpustall_memload_samples{instance="few",source="dram",scope="all"}
        values: 5x59
    alert_rule_test:
      - alertname: CpustallDramLatency
        eval_time: 29m
        exp_alerts:
          - exp_labels: {instance: bad, source: dram, severity: warning}
            exp_annotations:
              summary: p99 of dram loads on bad is 2017 cycles
              runbook_url: file:///usr/share/doc/cpustall/alerts.md#dram-latency
      - alertname: CpustallDramLatency
        eval_time: 45m
    promql_expr_test: &only_bad_and_without_a_break
      - expr: group by (instance) (present_over_time(ALERTS{alertstate="firing"}[1h]))
        eval_time: 59m
        exp_samples:
          - {labels: '{instance="bad"}', value: 1}
      - expr: sum(count_over_time(ALERTS{alertstate="firing"}[14m30s]))
        eval_time: 32m
        exp_samples:
          - {labels: '{}', value: 15}

  - name: Probe latency
    interval: 1m
    input_series:
      - series: cpustall_probe_ns_bucket{instance="bad",node="0",le="768"}
        values: 1000+1000x29 30000+0x29
      - series: cpustall_probe_ns_bucket{instance="bad",node="0",le="1024"}
        values: 1000+1000x9 11500+1500x8 24500+1000x1 27000+1500x8 39000+0x29
      - series: cpustall_probe_ns_bucket{instance="bad",node="0",le="+Inf"}
        values: 1000+1000x9 11500+1500x8 24500+1000x1 27000+1500x8 39000+0x29
      - series: cpustall_probe_samples{instance="bad",node="0"}
        values: 1000x29 0x29
      - series: cpustall_probe_ns_bucket{instance="few",node="0",le="768"}
        values: 0+0x59
      - series: cpustall_probe_ns_bucket{instance="few",node="0",le="1024"}
        values: 9000+9000x59
      - series: cpustall_probe_ns_bucket{instance="few",node="0",le="+Inf"}
        values: 9000+9000x59
      - series: cpustall_probe_samples{instance="few",node="0"}
        values: 5x59
    alert_rule_test:
      - alertname: CpustallProbeLatency
        eval_time: 29m
        exp_alerts:
          - exp_labels: {instance: bad, node: '0', severity: warning}
            exp_annotations:
              summary: p90 of a load from node 0 on bad is 947 ns
              runbook_url: file:///usr/share/doc/cpustall/alerts.md#probe-latency
      - alertname: CpustallProbeLatency
        eval_time: 45m
    promql_expr_test: *only_bad_and_without_a_break

  - name: Task latency needs both a share and a number of slow tasks
    interval: 1m
    input_series:
      - series: cpustall_task_slow_samples{instance="bad",task="get",scope="all"}
        values: 0x9 100x8 0x1 100x8 0x29
      - series: cpustall_task_samples{instance="bad",task="get",scope="all"}
        values: 1000x59
      - series: cpustall_task_slow_samples{instance="few",task="get",scope="all"}
        values: 2x59
      - series: cpustall_task_samples{instance="few",task="get",scope="all"}
        values: 2x59
      - series: cpustall_task_slow_samples{instance="busy",task="get",scope="all"}
        values: 100x59
      - series: cpustall_task_samples{instance="busy",task="get",scope="all"}
        values: 100000x59
    alert_rule_test:
      - alertname: CpustallTaskLatency
        eval_time: 29m
        exp_alerts:
          - exp_labels: {instance: bad, task: get, severity: warning}
            exp_annotations:
              summary: 10% of get tasks on bad take longer than SlowMs
              runbook_url: file:///usr/share/doc/cpustall/alerts.md#task-latency
      - alertname: CpustallTaskLatency
        eval_time: 45m
    promql_expr_test: *only_bad_and_without_a_break

  - name: Frontend bound, but not on an idle host or a large healthy one
    interval: 1m
    input_series:
      - series: cpustall_metric{instance="bad",type="frontend_stalled_cpus",scope="all"}
        values: 2x9 16x8 2x1 16x8 2x29
      - series: cpustall_metric{instance="bad",type="busy_cpus",scope="all"}
        values: 20x59
      - series: cpustall_metric{instance="idle",type="frontend_stalled_cpus",scope="all"}
        values: 0.3x59
      - series: cpustall_metric{instance="idle",type="busy_cpus",scope="all"}
        values: 0.5x59
      - series: cpustall_metric{instance="large",type="frontend_stalled_cpus",scope="all"}
        values: 40x59
      - series: cpustall_metric{instance="large",type="busy_cpus",scope="all"}
        values: 200x59
    alert_rule_test:
      - alertname: CpustallFrontendBound
        eval_time: 29m
        exp_alerts:
          - exp_labels: {instance: bad, severity: warning}
            exp_annotations:
              summary: The busy CPUs of bad are 80% frontend bound
              runbook_url: file:///usr/share/doc/cpustall/alerts.md#frontend-bound
      - alertname: CpustallFrontendBound
        eval_time: 45m
    promql_expr_test: *only_bad_and_without_a_break

  - name: Lost samples, but not for one burst
    interval: 1m
    input_series:
      - series: cpustall_drops_total{instance="bad",type="lost_samples"}
        values: 0+0x9 6000+6000x8 54000+0x1 60000+6000x8 108000+0x29
      - series: cpustall_drops_total{instance="burst",type="lost_samples"}
        values: 0x9 1000000x49
    alert_rule_test:
      - alertname: CpustallLostSamples
        eval_time: 29m
        exp_alerts:
          - exp_labels: {instance: bad, severity: warning}
            exp_annotations:
              summary: bad loses 100 samples a second
              runbook_url: file:///usr/share/doc/cpustall/alerts.md#lost-samples
      - alertname: CpustallLostSamples
        eval_time: 45m
    promql_expr_test: *only_bad_and_without_a_break

  - name: A broken signal, but not one that a VM lacks or that fails for a moment
    interval: 1m
    input_series:
      - series: cpustall_health{instance="bad",type="topdown"}
        values: 1x9 0x8 1x1 0x8 1x29
      - series: cpustall_health{instance="brief",type="topdown"}
        values: 1x9 0x2 1x46
      - series: cpustall_health{instance="vm",type="stacks"}
        values: 1x59
      - series: cpustall_health{instance="vm",type="file_wait_seconds"}
        values: 0x59
    alert_rule_test:
      - alertname: CpustallSignalStopped
        eval_time: 29m
        exp_alerts:
          - exp_labels: {instance: bad, type: topdown, severity: warning}
            exp_annotations:
              summary: The topdown signal on bad has stopped
              runbook_url: file:///usr/share/doc/cpustall/alerts.md#signal-stopped
      - alertname: CpustallSignalStopped
        eval_time: 45m
    promql_expr_test: *only_bad_and_without_a_break

  - name: A silent host, but not one that restarts
    interval: 1m
    input_series:
      - series: cpustall_health{instance="bad",type="series"}
        values: 600x9 stale _x8 600x1 stale _x8 600x29
      - series: cpustall_health{instance="restart",type="series"}
        values: 600x9 stale _ 600x47
    alert_rule_test:
      - alertname: CpustallSilent
        eval_time: 29m
        exp_alerts:
          - exp_labels: {instance: bad, severity: warning}
            exp_annotations:
              summary: cpustall on bad sends nothing
              runbook_url: file:///usr/share/doc/cpustall/alerts.md#signal-stopped
      - alertname: CpustallSilent
        eval_time: 45m
    promql_expr_test: *only_bad_and_without_a_break
