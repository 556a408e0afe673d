# A whole prometheus.yml. For an existing one, copy the job and the rule file.
global:
  evaluation_interval: 30s

# The alerts, and the series that the dashboards read.
rule_files:
  - cpustall-rules.yml

scrape_configs:
  - job_name: collectd
    scrape_interval: 10s
    # collectd names the host in `instance`, also when a central collectd serves many.
    honor_labels: true
    # With collectd's timestamps, a series that has ended would linger for five minutes.
    honor_timestamps: false
    static_configs:
      - targets: ['127.0.0.1:9103']

    # These touch cpustall's series only. collectd writes
    #   collectd_PLUGIN_TYPE{PLUGIN="PLUGIN_INSTANCE", type="TYPE_INSTANCE", instance="HOST"}
    metric_relabel_configs:
      # Each interval's own bins are for stores that cannot take rates of the cumulative ones.
      - source_labels: [__name__]
        regex: collectd_cpustall_.+_bucket
        action: drop

      # The plugin instance is SCOPE, or SOURCE-SCOPE, TASK-SCOPE, EVENT-SCOPE or local-node-N.
      - action: labelmap
        regex: cpustall_.+
        replacement: scope
      - action: labeldrop
        regex: cpustall_.+
      - source_labels: [__name__, scope]
        regex: collectd_cpustall_memload_\w+;(\w+)-.+
        target_label: source
      - source_labels: [__name__, scope]
        regex: collectd_cpustall_task_\w+;(\w+)-.+
        target_label: task
      - source_labels: [__name__, scope]
        regex: collectd_cpustall_(?:function|stack)_\w+;(\w+)-.+
        target_label: event
      - source_labels: [__name__, scope]
        regex: collectd_cpustall_probe_\w+;local-node-(\d+)
        target_label: node
      - source_labels: [__name__, scope]
        regex: collectd_cpustall_(?:(?:memload|task|function|stack)_\w+;\w+-(.+)|probe_\w+;.+)
        target_label: scope

      # The type instance of a share is PROCESS-FUNCTION-HASH8, PROCESS-FRAMES-HASH8 or `other`.
      - source_labels: [__name__, type]
        regex: collectd_cpustall_(?:function_\w+|stack)_percent;(\w*)-\w*-\w+
        target_label: process
      - source_labels: [__name__, type]
        regex: collectd_cpustall_(?:function_\w+|stack)_percent;\w*-\w*-(\w+)
        target_label: hash
      - source_labels: [__name__, type]
        regex: collectd_cpustall_function_\w+_percent;(?:\w*-)?(\w*)(?:-\w+)?
        target_label: function
      - source_labels: [__name__, type]
        regex: collectd_cpustall_stack_percent;(?:\w*-)?(\w*)(?:-\w+)?
        target_label: stack

      # A cgroup's path comes with commas for its slashes, 8 at most. Each rule puts one back.
      - &slash
        source_labels: [__name__, type]
        regex: collectd_cpustall_cgroup_gauge;(.*),(.*)
        target_label: type
        replacement: ${1}/${2}
      - *slash
      - *slash
      - *slash
      - *slash
      - *slash
      - *slash
      - *slash

      # The type instance of a cumulative bucket is its bound.
      - source_labels: [__name__, type]
        regex: collectd_cpustall_\w+_hist_derive_total;0*(\d+)
        target_label: le
      - source_labels: [__name__, type]
        regex: collectd_cpustall_\w+_hist_derive_total;inf
        target_label: le
        replacement: +Inf

      # Names: cpustall_task_slow_samples, cpustall_memload_cycles_bucket, cpustall_health, ...
      - source_labels: [__name__, type]
        regex: collectd_(cpustall_\w+)_count;(\w+)
        target_label: __name__
        replacement: ${1}_${2}
      - source_labels: [__name__]
        regex: collectd_cpustall_memload_hist_(\w+)
        target_label: __name__
        replacement: cpustall_memload_cycles_${1}
      - source_labels: [__name__]
        regex: collectd_cpustall_(probe|task)_hist_(\w+)
        target_label: __name__
        replacement: cpustall_${1}_ns_${2}
      - source_labels: [__name__]
        regex: (cpustall_\w+)_derive_total
        target_label: __name__
        replacement: ${1}_bucket
      - source_labels: [__name__]
        regex: (cpustall_\w+)_total_values_total
        target_label: __name__
        replacement: ${1}_sum
      - source_labels: [__name__]
        regex: cpustall_\w+|collectd_cpustall_(?:function_\w+|stack)_percent
        target_label: type
        replacement: ''
      - source_labels: [__name__]
        regex: collectd_cpustall_bandwidth_total_bytes_total
        target_label: __name__
        replacement: cpustall_bandwidth_bytes_total
      - source_labels: [__name__]
        regex: collectd_(cpustall_\w+?)(?:_gauge|_derive)?(_total)?
        target_label: __name__
        replacement: ${1}${2}
