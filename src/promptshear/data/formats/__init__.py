"""One reader per kind of source. Each gives `Records`, from which tables are built."""
