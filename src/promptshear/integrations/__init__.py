"""promptshear behind the interfaces of other libraries. Each module needs its own extra."""
