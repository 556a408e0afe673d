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
              dashboard_url: http://localhost:3000/d/cpustall-host-prometheus?var-host=bad&var-scope=all&var-source=dram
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
              dashboard_url: http://localhost:3000/d/cpustall-host-prometheus?var-host=bad&var-scope=all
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
              dashboard_url: http://localhost:3000/d/cpustall-host-prometheus?var-host=bad&var-scope=all&var-task=get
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
              dashboard_url: http://localhost:3000/d/cpustall-host-prometheus?var-host=bad&var-scope=all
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
              dashboard_url: http://localhost:3000/d/cpustall-host-prometheus?var-host=bad&var-scope=all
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
              dashboard_url: http://localhost:3000/d/cpustall-host-prometheus?var-host=bad&var-scope=all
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
              dashboard_url: http://localhost:3000/d/cpustall-host-prometheus?var-host=bad&var-scope=all
      - alertname: CpustallSilent
        eval_time: 45m
    promql_expr_test: *only_bad_and_without_a_break

  - name: A throttled service is not also called starved
    interval: 1m
    input_series:
      - series: cpustall_cgroup{instance="bad",scope="cgroup-db",type="path-system.slice/db.service"}
        values: 1x59
      - series: cpustall_cgroup{instance="bad",scope="cgroup-web",type="path-system.slice/web.service"}
        values: 1x59
      - series: cpustall_pressure_percent{instance="bad",scope="cgroup-db",type="throttled"}
        values: 0x9 90x8 0x1 90x8 0x29
      - series: cpustall_pressure_percent{instance="bad",scope="cgroup-db",type="cpu_some"}
        values: 0x9 90x8 0x1 90x8 0x29
      - series: cpustall_pressure_percent{instance="bad",scope="cgroup-web",type="throttled"}
        values: 5x59
      - series: cpustall_pressure_percent{instance="burst",scope="cgroup-db",type="throttled"}
        values: 0x9 100 0x48
    alert_rule_test:
      - alertname: CpustallThrottled
        eval_time: 29m
        exp_alerts:
          - exp_labels: {instance: bad, scope: cgroup-db, severity: warning}
            exp_annotations:
              summary: cgroup-db on bad is throttled in 90% of the periods of its CPU quota
              runbook_url: file:///usr/share/doc/cpustall/alerts.md#throttled
              dashboard_url: http://localhost:3000/d/cpustall-host-prometheus?var-host=bad&var-scope=cgroup-db
              cgroup: /system.slice/db.service
      - alertname: CpustallThrottled
        eval_time: 45m
    promql_expr_test: *only_bad_and_without_a_break

  - name: Starved of CPU, with a quota that it does not reach
    interval: 1m
    input_series:
      - series: cpustall_pressure_percent{instance="bad",scope="cgroup-db",type="cpu_some"}
        values: 0x9 90x8 0x1 90x8 0x29
      - series: cpustall_pressure_percent{instance="bad",scope="cgroup-db",type="throttled"}
        values: 0x59
      - series: cpustall_pressure_percent{instance="busy",scope="cgroup-db",type="cpu_some"}
        values: 30x59
    alert_rule_test:
      - alertname: CpustallCpuStarved
        eval_time: 29m
        exp_alerts:
          - exp_labels: {instance: bad, scope: cgroup-db, severity: warning}
            exp_annotations:
              summary: cgroup-db on bad waits for a CPU 90% of the time
              runbook_url: file:///usr/share/doc/cpustall/alerts.md#starved-of-cpu
              dashboard_url: http://localhost:3000/d/cpustall-host-prometheus?var-host=bad&var-scope=cgroup-db
              cgroup: ''
      - alertname: CpustallCpuStarved
        eval_time: 45m
    promql_expr_test: *only_bad_and_without_a_break

  - name: I/O pressure, but not while other threads get on
    interval: 1m
    input_series:
      - series: cpustall_pressure_percent{instance="bad",scope="cgroup-db",type="io_full"}
        values: 0x9 90x8 0x1 90x8 0x29
      - series: cpustall_pressure_percent{instance="busy",scope="cgroup-db",type="io_some"}
        values: 90x59
      - series: cpustall_pressure_percent{instance="busy",scope="cgroup-db",type="io_full"}
        values: 10x59
    alert_rule_test:
      - alertname: CpustallIoPressure
        eval_time: 29m
        exp_alerts:
          - exp_labels: {instance: bad, scope: cgroup-db, severity: warning}
            exp_annotations:
              summary: cgroup-db on bad is stalled on I/O 90% of the time
              runbook_url: file:///usr/share/doc/cpustall/alerts.md#io-pressure
              dashboard_url: http://localhost:3000/d/cpustall-host-prometheus?var-host=bad&var-scope=cgroup-db
              cgroup: ''
      - alertname: CpustallIoPressure
        eval_time: 45m
    promql_expr_test: *only_bad_and_without_a_break

  - name: Memory pressure
    interval: 1m
    input_series:
      - series: cpustall_pressure_percent{instance="bad",scope="cgroup-db",type="memory_full"}
        values: 0x9 90x8 0x1 90x8 0x29
      - series: cpustall_pressure_percent{instance="busy",scope="cgroup-db",type="memory_full"}
        values: 3x59
    alert_rule_test:
      - alertname: CpustallMemoryPressure
        eval_time: 29m
        exp_alerts:
          - exp_labels: {instance: bad, scope: cgroup-db, severity: warning}
            exp_annotations:
              summary: cgroup-db on bad is stalled on memory 90% of the time
              runbook_url: file:///usr/share/doc/cpustall/alerts.md#memory-pressure
              dashboard_url: http://localhost:3000/d/cpustall-host-prometheus?var-host=bad&var-scope=cgroup-db
              cgroup: ''
      - alertname: CpustallMemoryPressure
        eval_time: 45m
    promql_expr_test: *only_bad_and_without_a_break

  # In these, the trouble lasts from minute 70 to minute 90.
  - name: Lock waits that jump, but not many that are usual, a few more, or a new service's
    interval: 1m
    input_series:
      - series: cpustall_wait{instance="bad",scope="cgroup-db",type="lock"}
        values: 1x69 8x19 1x29
      - series: cpustall_wait{instance="usual",scope="cgroup-db",type="lock"}
        values: 40x69 60x19 40x29
      - series: cpustall_wait{instance="few",scope="cgroup-db",type="lock"}
        values: 0x69 1x19 0x29
      - series: cpustall_wait{instance="new",scope="cgroup-db",type="lock"}
        values: _x68 0x1 8x19 0x29
      - series: cpustall_wait{instance="new",scope="cgroup-db",type="run_queue"}
        values: _x68 0x51
      - series: cpustall_wait{instance="bad",scope="cgroup-db",type="run_queue"}
        values: 0x119
      - series: cpustall_wait{instance="usual",scope="cgroup-db",type="run_queue"}
        values: 0x119
      - series: cpustall_wait{instance="few",scope="cgroup-db",type="run_queue"}
        values: 0x119
    alert_rule_test:
      - alertname: CpustallLockWaits
        eval_time: 85m
        exp_alerts:
          - exp_labels: {instance: bad, scope: cgroup-db, severity: warning}
            exp_annotations:
              summary: 8.0 threads of cgroup-db on bad wait for a lock, over twice as many as in the past hour
              runbook_url: file:///usr/share/doc/cpustall/alerts.md#lock-waits
              dashboard_url: http://localhost:3000/d/cpustall-host-prometheus?var-host=bad&var-scope=cgroup-db
              cgroup: ''
      - alertname: CpustallLockWaits
        eval_time: 105m
    promql_expr_test:
      - expr: group by (instance) (present_over_time(ALERTS{alertstate="firing"}[2h]))
        eval_time: 119m
        exp_samples:
          - {labels: '{instance="bad"}', value: 1}

  - name: A pool that waited for work now waits for a mutex
    interval: 1m
    input_series:
      - series: cpustall_wait{instance="bad",scope="cgroup-db",type="lock"}
        values: 8x119
      - series: cpustall_wait{instance="bad",scope="cgroup-db",type="mutex"}
        values: 0x69 7x19 0x29
      - series: cpustall_wait{instance="bad",scope="cgroup-db",type="run_queue"}
        values: 0x119
    alert_rule_test:
      - alertname: CpustallLockWaits
        eval_time: 85m
        exp_alerts:
          - exp_labels: {instance: bad, scope: cgroup-db, severity: warning}
            exp_annotations:
              summary: 7.0 threads of cgroup-db on bad wait for a lock, over twice as many as in the past hour
              runbook_url: file:///usr/share/doc/cpustall/alerts.md#lock-waits
              dashboard_url: http://localhost:3000/d/cpustall-host-prometheus?var-host=bad&var-scope=cgroup-db
              cgroup: ''
      - alertname: CpustallLockWaits
        eval_time: 105m

  - name: Disk waits that jump
    interval: 1m
    input_series:
      - series: cpustall_wait{instance="bad",scope="cgroup-db",type="disk"}
        values: 0.1x69 1x19 0.1x29
      - series: cpustall_wait{instance="usual",scope="cgroup-db",type="disk"}
        values: 5x69 8x19 5x29
      - series: cpustall_wait{instance="bad",scope="cgroup-db",type="run_queue"}
        values: 0x119
      - series: cpustall_wait{instance="usual",scope="cgroup-db",type="run_queue"}
        values: 0x119
    alert_rule_test:
      - alertname: CpustallDiskWaits
        eval_time: 85m
        exp_alerts:
          - exp_labels: {instance: bad, scope: cgroup-db, severity: warning}
            exp_annotations:
              summary: 1.0 threads of cgroup-db on bad wait for the disk, over twice as many as in the past hour
              runbook_url: file:///usr/share/doc/cpustall/alerts.md#disk-waits
              dashboard_url: http://localhost:3000/d/cpustall-host-prometheus?var-host=bad&var-scope=cgroup-db
              cgroup: ''
      - alertname: CpustallDiskWaits
        eval_time: 105m
    promql_expr_test:
      - expr: group by (instance) (present_over_time(ALERTS{alertstate="firing"}[2h]))
        eval_time: 119m
        exp_samples:
          - {labels: '{instance="bad"}', value: 1}

  - name: A function's CPUs, and a path that comes in two parts
    interval: 1m
    input_series:
      - series: cpustall_function_self_percent{instance="a",event="cpu",scope="all",function="f"}
        values: 25x2
      - series: cpustall_stack_weight_per_second{instance="a",event="cpu",scope="all"}
        values: 6x2
      - series: cpustall_stack_weight_per_second{instance="a",event="wait",scope="all"}
        values: 40x2
      - series: cpustall_cgroup{instance="a",scope="cgroup-pod",type="head-kubepods.slice/po"}
        values: 1x2
      - series: cpustall_cgroup{instance="a",scope="cgroup-pod",type="tail-d.slice/c.scope"}
        values: 1x2
      - series: cpustall_cgroup{instance="a",scope="cgroup-half",type="head-kubepods.slice/po"}
        values: 1x2
    promql_expr_test:
      - expr: sum(cpustall:function_self:rate)
        eval_time: 2m
        exp_samples:
          - {labels: '{}', value: 1.5}
      - expr: group by (scope, path) (cpustall:cgroup:info)
        eval_time: 2m
        exp_samples:
          - {labels: '{scope="cgroup-pod", path="/kubepods.slice/pod.slice/c.scope"}', value: 1}
