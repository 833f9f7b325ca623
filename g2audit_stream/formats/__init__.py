"""What engines emit and what their tools read: events, entity maps and reports."""
