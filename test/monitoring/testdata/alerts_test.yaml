rule_files: [../../../config/monitoring/alerts.yaml]
tests:
- name: a handover is quiet, and a standby alone pages
  interval: 1m
  input_series:
  - {series: 'chandler_leader{instance="a"}', values: 1+0x5 0+0x40}
  - {series: 'chandler_leader{instance="b"}', values: 0+0x7 1+0x10 0+0x30}
  alert_rule_test:
  - {eval_time: 12m, alertname: ChandlerHasNoLeader}
  - eval_time: 30m
    alertname: ChandlerHasNoLeader
    exp_alerts:
    - exp_labels: {severity: critical}
      exp_annotations:
        summary: No Chandler controller is working, so nothing is provisioned, rotated or deleted.
        cure: Check the controller's pods and log, its lease, and that Prometheus can scrape it.
- name: a shard that holds brokers needs a leader of its own
  interval: 1m
  input_series:
  - {series: 'chandler_leader{shard="!shard"}', values: 1+0x30}
  - {series: 'chandler_leader{shard="shard=blue"}', values: 1+0x10}
  - {series: 'chandler_shard_brokers{shard="!shard"}', values: 3+0x30}
  - {series: 'chandler_shard_brokers{shard="shard=blue"}', values: 2+0x30}
  alert_rule_test:
  - {eval_time: 10m, alertname: ChandlerShardHasNoLeader}
  - eval_time: 25m
    alertname: ChandlerShardHasNoLeader
    exp_alerts:
    - exp_labels: {severity: critical, shard: shard=blue}
      exp_annotations:
        summary: No controller works for the brokers that match shard=blue.
        cure: Check that shard's pods and log, or label its brokers for another shard.
- name: only a global broker at which all work fails pages
  interval: 1m
  input_series:
  - {series: 'chandler_broker_calls_total{broker="down", operation="provision", outcome="unreachable"}', values: 0+1x60}
  - {series: 'chandler_broker_calls_total{broker="down", operation="catalog", outcome="ok"}', values: 0+1x60}
  - {series: 'chandler_broker_calls_total{broker="flaky", operation="provision", outcome="failed"}', values: 0+1x60}
  - {series: 'chandler_broker_calls_total{broker="flaky", operation="bind", outcome="ok"}', values: 0+1x60}
  - {series: 'chandler_broker_calls_total{broker="idle", operation="catalog", outcome="unreachable"}', values: 0+1x60}
  - {series: 'chandler_broker_calls_total{broker="strict", operation="provision", outcome="refused"}', values: 0+1x60}
  - {series: 'chandler_broker_calls_total{broker="(private)", operation="provision", outcome="unreachable"}', values: 0+1x60}
  alert_rule_test:
  - {eval_time: 10m, alertname: ChandlerBrokerFailing}
  - eval_time: 40m
    alertname: ChandlerBrokerFailing
    exp_alerts:
    - exp_labels: {severity: critical, broker: down}
      exp_annotations:
        summary: Work is waiting for broker down, and no call to it succeeds.
        cure: Read the cause in kubectl get servicebrokers.chandler.dev,serviceinstances.chandler.dev -A, and repair the broker or its login. Work resumes unaided.
- name: short-lived credentials that are renewed in time are quiet
  interval: 1m
  input_series:
  - {series: 'chandler_credential_expiry_seconds{broker="late", renewal="overdue"}', values: 22800-60x60}
  - {series: 'chandler_credential_expiry_seconds{broker="brief", renewal="scheduled"}', values: 600+0x60}
  - {series: 'chandler_credential_expiry_seconds{broker="(private)", renewal="overdue"}', values: 0-60x60}
  alert_rule_test:
  - {eval_time: 15m, alertname: ChandlerCredentialsExpiring}
  - eval_time: 30m
    alertname: ChandlerCredentialsExpiring
    exp_alerts:
    - exp_labels: {severity: critical, broker: late}
      exp_annotations:
        summary: Credentials from broker late were not renewed in time, and have under six hours left or have expired.
        cure: Find the binding in kubectl get servicebindings.chandler.dev -A, repair what its message names, and run chandler retry on it.
- name: credentials that nothing renews warn three days ahead
  interval: 1m
  input_series:
  - {series: 'chandler_credential_expiry_seconds{broker="manual", renewal="none"}', values: 260400-60x60}
  - {series: 'chandler_credential_expiry_seconds{broker="brief", renewal="scheduled"}', values: 600+0x60}
  - {series: 'chandler_credential_expiry_seconds{broker="(private)", renewal="none"}', values: 0+0x60}
  alert_rule_test:
  - {eval_time: 20m, alertname: ChandlerCredentialsNotRenewed}
  - eval_time: 50m
    alertname: ChandlerCredentialsNotRenewed
    exp_alerts:
    - exp_labels: {severity: warning, broker: manual}
      exp_annotations:
        summary: Credentials from broker manual have under three days left, and no rotation is planned.
        cure: Find the binding by its status.expiresAt, and rotate or delete it.
- name: a catalog is late by its own interval
  interval: 1m
  input_series:
  - {series: 'chandler_catalog_age_seconds{broker="late"}', values: 3000+60x60}
  - {series: 'chandler_catalog_refresh_interval_seconds{broker="late"}', values: 600+0x60}
  - {series: 'chandler_catalog_age_seconds{broker="daily"}', values: 3000+60x60}
  - {series: 'chandler_catalog_refresh_interval_seconds{broker="daily"}', values: 86400+0x60}
  - {series: 'chandler_catalog_age_seconds{broker="(private)"}', values: 3000+60x60}
  - {series: 'chandler_catalog_refresh_interval_seconds{broker="(private)"}', values: 600+0x60}
  alert_rule_test:
  - {eval_time: 15m, alertname: ChandlerCatalogStale}
  - eval_time: 40m
    alertname: ChandlerCatalogStale
    exp_alerts:
    - exp_labels: {severity: warning, broker: late}
      exp_annotations:
        summary: The catalog of broker late is over an hour late.
        cure: Read the cause in kubectl get servicebrokers.chandler.dev -A, repair it, and run chandler retry on the broker.
- name: one mitigation is quiet, and a run of them warns
  interval: 1m
  input_series:
  - {series: 'chandler_mitigations_total{broker="often", kind="instance"}', values: 0+1x60}
  - {series: 'chandler_mitigations_total{broker="once", kind="instance"}', values: 0+0x5 1+0x55}
  - {series: 'chandler_mitigations_total{broker="(private)", kind="instance"}', values: 0+1x60}
  alert_rule_test:
  - {eval_time: 3m, alertname: ChandlerCreatesFailing}
  - eval_time: 30m
    alertname: ChandlerCreatesFailing
    exp_alerts:
    - exp_labels: {severity: warning, broker: often}
      exp_annotations:
        summary: Creates keep failing at broker often, and Chandler is deleting what they leave.
        cure: See the events with the reason Mitigating, and the broker's log. Set spec.orphanMitigation to Manual to keep the evidence.
- name: other programs' loops do not count
  interval: 1m
  input_series:
  - {series: 'chandler_leader{job="chandler", instance="chandler"}', values: 1+0x60}
  - {series: 'controller_runtime_reconcile_errors_total{job="chandler", instance="chandler", controller="binding"}', values: 0+9x60}
  - {series: 'controller_runtime_reconcile_total{job="chandler", instance="chandler", controller="binding"}', values: 0+10x60}
  - {series: 'controller_runtime_reconcile_errors_total{job="chandler", instance="chandler", controller="instance"}', values: 0+1x60}
  - {series: 'controller_runtime_reconcile_total{job="chandler", instance="chandler", controller="instance"}', values: 0+10x60}
  - {series: 'controller_runtime_reconcile_errors_total{job="other", instance="other", controller="certificate"}', values: 0+9x60}
  - {series: 'controller_runtime_reconcile_total{job="other", instance="other", controller="certificate"}', values: 0+10x60}
  alert_rule_test:
  - {eval_time: 20m, alertname: ChandlerReconcilesFailing}
  - eval_time: 45m
    alertname: ChandlerReconcilesFailing
    exp_alerts:
    - exp_labels: {severity: warning, controller: binding}
      exp_annotations:
        summary: Most runs of Chandler's binding loop fail against the API server.
        cure: Look in the controller's log for a missing right, a full quota or an admission webhook that refuses its writes.
