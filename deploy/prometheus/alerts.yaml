# Alerts on what `weft status --format prometheus` writes. docs/status.md says how to collect it.
groups:
  - name: weft
    rules:
      - alert: WeftCallStandsStill
        expr: weft_stall_seconds > 120 and on (instance) weft_job_state{state="running"} == 1
        labels: {severity: critical}
        annotations:
          summary: A call on {{ $labels.communicator }} has not moved for two minutes. weft status names the rank.
      - alert: WeftJobFailed
        expr: weft_job_state{state="failed"} == 1 and on (instance) time() - weft_status_timestamp_seconds < 3600
        labels: {severity: critical}
        annotations:
          summary: The job has failed. weft status gives the verdict.
      - alert: WeftRankReplaced
        expr: increase(weft_replacements_total[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: A rank was lost and replaced. weft status gives the verdict.
      - alert: WeftStraggler
        expr: weft_straggler_cost_ratio > 0.03 and on (instance) weft_job_state{state="running"} == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Rank {{ $labels.rank }} on {{ $labels.host }} costs the others {{ $value | humanizePercentage }} of their time.
      - alert: WeftSlowNic
        expr: weft_nic_slow == 1 and on (instance) weft_job_state{state="running"} == 1
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: Data queues on {{ $labels.nic }} of {{ $labels.host }}, at under half the rate that it has shown.
      - alert: WeftNicFailedOver
        expr: increase(weft_nic_failovers_total[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: Traffic has left {{ $labels.nic }} of {{ $labels.host }} for another route.
      - alert: WeftStatusIsStale
        expr: time() - weft_status_timestamp_seconds > 300 and on (instance) weft_job_state{state="running"} == 1
        labels: {severity: warning}
        annotations:
          summary: These metrics are five minutes old. The job has ended and left its file, or does not answer.
