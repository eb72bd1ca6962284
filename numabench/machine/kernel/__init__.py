"""The kernel's interfaces: its small files, control groups, limits and network namespaces."""
