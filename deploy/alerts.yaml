# Prometheus alert rules. docs/reference/monitoring.md says what to do about each.
groups:
  - name: flink-isca
    rules:
      - alert: IscaJobMissing
        # The live job by its name, or the shadow's metrics would stand in for it. The metric is the
        # JobManager's, since a worker reports none until it has had an event.
        expr: absent(flink_jobmanager_job_numRestarts{job_name="flink_isca_summaries"})
        for: 5m
        labels: {severity: critical}
        annotations: {summary: The live flink-isca job reports no metrics.}
      - alert: IscaNotCheckpointing
        expr: >-
          max by (job_name)
          (flink_jobmanager_job_numberOfCompletedCheckpoints{job_name=~"flink_isca.*"})
          == max by (job_name)
          (flink_jobmanager_job_numberOfCompletedCheckpoints{job_name=~"flink_isca.*"} offset 5m)
        labels: {severity: critical}
        annotations: {summary: "{{ $labels.job_name }} has committed nothing for five minutes."}
      - alert: IscaRestarting
        expr: increase(flink_jobmanager_job_numRestarts{job_name=~"flink_isca.*"}[30m]) >= 3
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.job_name }} keeps restarting. See its exceptions."}
      - alert: IscaSummariesMayBeLost
        # What rose in the last hour. `increase` would miss what the first scrape already shows.
        expr: >-
          sum by (job_name) (flink_taskmanager_job_task_operator_isca_republished
          > (flink_taskmanager_job_task_operator_isca_republished offset 1h
          or 0 * flink_taskmanager_job_task_operator_isca_republished))
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.job_name }} could not be sure of a commit. seq may have a gap."}
      - alert: IscaInputLost
        expr: >-
          sum by (job_name) (flink_taskmanager_job_task_operator_isca_input_lost
          > (flink_taskmanager_job_task_operator_isca_input_lost offset 1h
          or 0 * flink_taskmanager_job_task_operator_isca_input_lost))
        labels: {severity: critical}
        annotations: {summary: "The broker deleted {{ $value }} records before {{ $labels.job_name }} read them."}
      - alert: IscaStrayRecordTimes
        expr: sum by (job_name) (increase(flink_taskmanager_job_task_operator_isca_stray_record_times[1h])) > 0
        labels: {severity: info}
        annotations: {summary: "A producer of {{ $labels.job_name }} has a wrong clock."}
      - alert: IscaStrayEventTimes
        expr: sum by (job_name) (increase(flink_taskmanager_job_task_operator_isca_stray_times[1h])) > 0
        labels: {severity: info}
        annotations: {summary: "Some events of {{ $labels.job_name }} have times far from their key's others."}
      - alert: IscaRejectingRecords
        expr: >-
          sum by (job_name) (rate(flink_taskmanager_job_task_operator_isca_rejected[10m])
          - rate(flink_taskmanager_job_task_operator_isca_rejected_excluded[10m]))
          > 0.05 * sum by (job_name) (rate(flink_taskmanager_job_task_operator_isca_accepted[10m]))
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.job_name }} rejects over 5% as many records as it accepts."}
      - alert: IscaLateRecords
        expr: sum by (job_name) (increase(flink_taskmanager_job_task_operator_isca_late[1h])) > 0
        labels: {severity: info}
        annotations: {summary: "A replay will not match {{ $labels.job_name }} bit for bit."}
      - alert: IscaFallingBehind
        expr: >-
          sum by (job_name)
          (flink_taskmanager_job_task_operator_pendingRecords{job_name=~"flink_isca.*"}) > 5000000
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.job_name }} is millions of records behind."}
      - alert: IscaBudgetTooSmall
        expr: sum by (job_name) (rate(flink_taskmanager_job_task_operator_isca_forced_merges[30m])) > 0.1
        for: 30m
        labels: {severity: info}
        annotations: {summary: "{{ $labels.job_name }} keeps merging clusters beyond max_radius."}
