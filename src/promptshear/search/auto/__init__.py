"""The default search: rounds of edits, coarse to fine, each settled by a race."""
