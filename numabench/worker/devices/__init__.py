"""The GPUs of a trial, as it sees them from inside."""
