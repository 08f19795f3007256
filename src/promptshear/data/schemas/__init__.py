"""Other tools' nested records, whatever file holds them. Each reader gives a flat row."""
