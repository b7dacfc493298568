rule_files: [../../deploy/prometheus/alerts.yaml]
tests:
  - interval: 1m
    input_series:
      - {series: 'weft_job_state{instance="a", state="running"}', values: 1x10}
      - {series: 'weft_job_state{instance="b", state="running"}', values: 0x10}
      - {series: 'weft_straggler_cost_ratio{instance="a", host="node1", rank="9"}', values: 0.05x10}
      - {series: 'weft_straggler_cost_ratio{instance="b", host="node2", rank="3"}', values: 0.05x10}
      - {series: 'weft_nic_slow{instance="a", host="node1", nic="mlx5_0"}', values: 0x10}
      - {series: 'weft_nic_slow{instance="a", host="node7", nic="mlx5_0"}', values: 1x10}
    promql_expr_test:
      - expr: ALERTS{alertstate="firing"}
        eval_time: 8m
        exp_samples:
          - labels: ALERTS{alertname="WeftStraggler", alertstate="firing", severity="warning", instance="a", host="node1", rank="9"}
            value: 1
          - labels: ALERTS{alertname="WeftSlowNic", alertstate="firing", severity="warning", instance="a", host="node7", nic="mlx5_0"}
            value: 1
