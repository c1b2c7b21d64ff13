"""A NetworkPolicy enforcer on nftables for the test node. It follows the specification, for IPv4."""
