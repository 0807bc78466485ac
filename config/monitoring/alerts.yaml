# Prometheus rules for one Chandler install. Page on severity critical; a warning can wait for the morning.
# Private brokers are their tenants' business, so no rule about a broker covers them.
groups:
- name: chandler
  rules:
  - alert: ChandlerHasNoLeader
    expr: absent(chandler_leader == 1)
    for: 5m
    labels: {severity: critical}
    annotations:
      summary: No Chandler controller is working, so nothing is provisioned, rotated or deleted.
      cure: Check the controller's pods and log, its lease, and that Prometheus can scrape it.
  - alert: ChandlerShardHasNoLeader
    expr: max by (shard) (chandler_shard_brokers) unless on (shard) chandler_leader == 1
    for: 5m
    labels: {severity: critical}
    annotations:
      summary: No controller works for the brokers that match {{ $labels.shard }}.
      cure: Check that shard's pods and log, or label its brokers for another shard.
  - alert: ChandlerBrokerFailing
    expr: |
      sum by (broker) (increase(chandler_broker_calls_total{broker!="(private)", operation!="catalog", outcome=~"failed|garbled|unauthorized|unknown|unreachable|version_refused"}[30m])) >= 5
      unless
      sum by (broker) (increase(chandler_broker_calls_total{operation!="catalog", outcome=~"ok|gone"}[30m])) > 0
    for: 15m
    labels: {severity: critical}
    annotations:
      summary: Work is waiting for broker {{ $labels.broker }}, and no call to it succeeds.
      cure: Read the cause in kubectl get servicebrokers.chandler.dev,serviceinstances.chandler.dev -A, and repair the broker or its login. Work resumes unaided.
  - alert: ChandlerCredentialsExpiring
    expr: min by (broker) (chandler_credential_expiry_seconds{broker!="(private)", renewal="overdue"}) < 6 * 3600
    for: 5m
    labels: {severity: critical}
    annotations:
      summary: Credentials from broker {{ $labels.broker }} were not renewed in time, and have under six hours left or have expired.
      cure: Find the binding in kubectl get servicebindings.chandler.dev -A, repair what its message names, and run chandler retry on it.
  - alert: ChandlerCredentialsNotRenewed
    expr: min by (broker) (chandler_credential_expiry_seconds{broker!="(private)", renewal="none"}) < 3 * 86400
    for: 15m
    labels: {severity: warning}
    annotations:
      summary: Credentials from broker {{ $labels.broker }} have under three days left, and no rotation is planned.
      cure: Find the binding by its status.expiresAt, and rotate or delete it.
  - alert: ChandlerCatalogStale
    expr: |
      max by (broker) (chandler_catalog_age_seconds{broker!="(private)"})
      > max by (broker) (chandler_catalog_refresh_interval_seconds) + 3600
    for: 5m
    labels: {severity: warning}
    annotations:
      summary: The catalog of broker {{ $labels.broker }} is over an hour late.
      cure: Read the cause in kubectl get servicebrokers.chandler.dev -A, repair it, and run chandler retry on the broker.
  - alert: ChandlerCreatesFailing
    expr: sum by (broker) (increase(chandler_mitigations_total{broker!="(private)"}[1h])) >= 5
    for: 5m
    labels: {severity: warning}
    annotations:
      summary: Creates keep failing at broker {{ $labels.broker }}, and Chandler is deleting what they leave.
      cure: See the events with the reason Mitigating, and the broker's log. Set spec.orphanMitigation to Manual to keep the evidence.
  - alert: ChandlerReconcilesFailing
    expr: |
      sum by (controller) (rate(controller_runtime_reconcile_errors_total[15m]) and on (job, instance) chandler_leader == 1)
      / sum by (controller) (rate(controller_runtime_reconcile_total[15m]) and on (job, instance) chandler_leader == 1) > 0.5
    for: 30m
    labels: {severity: warning}
    annotations:
      summary: Most runs of Chandler's {{ $labels.controller }} loop fail against the API server.
      cure: Look in the controller's log for a missing right, a full quota or an admission webhook that refuses its writes.
