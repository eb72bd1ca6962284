"""Whether the trials of a variant ran as asked, computed the right answer and behaved well."""
