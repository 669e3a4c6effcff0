# Merge this into your Prometheus's configuration.
rule_files:
  - alerts.yaml
scrape_configs:
  - job_name: lockd
    scrape_interval: 15s
    scheme: https
    tls_config:
      ca_file: /etc/prometheus/lockd/ca.crt
      # Pods are scraped by IP address, which no certificate covers.
      server_name: lockd.lockd.svc
    dns_sd_configs:
      - names: [lockd-pods.lockd.svc.cluster.local]
        type: A
        port: 7421
