# Needs prometheus-adapter.
# Values for the prometheus-adapter chart, where that adapter serves custom.metrics.k8s.io. See docs/how-to/autoscaling.md.
# Prometheus must scrape port 8081 of the serving pods, and label the series with `namespace` and `pod`.
rules:
  # Rules must not overlap, and the chart's default ones match every series that has a namespace.
  # If you keep those, they already provide both metrics and you do not need this file.
  default: false
  custom:
    - seriesQuery: llm_requests_in_flight{namespace!="",pod!=""}
      resources:
        overrides:
          namespace: {resource: namespace}
          pod: {resource: pod}
      # `max`, so that a pod that is scraped twice does not count twice.
      metricsQuery: max(<<.Series>>{<<.LabelMatchers>>}) by (<<.GroupBy>>)
    - seriesQuery: llm_kv_cache_usage_ratio{namespace!="",pod!=""}
      resources:
        overrides:
          namespace: {resource: namespace}
          pod: {resource: pod}
      metricsQuery: max(<<.Series>>{<<.LabelMatchers>>}) by (<<.GroupBy>>)
