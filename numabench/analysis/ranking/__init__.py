"""Which variant wins, and which variants need further rounds."""
