"""What the operator and the gateway share as processes: logs, health, metrics and the master key."""
