"""The operator: Kopf handlers that feed one level-triggered reconciler. The only writer of status."""
