"""From bytes to columns, and from columns to events or rejected records."""
