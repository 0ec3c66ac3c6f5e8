"""The Faust app: agents, leases, the transactional commit and restore."""
