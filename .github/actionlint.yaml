paths:
  .github/workflows/*.yml:
    ignore:
      # GitHub has had `queue` since May 2026, and actionlint 1.7.12 does not know it. The schema check does.
      - unexpected key "queue" for "concurrency"
