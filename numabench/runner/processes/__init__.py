"""Starting, pausing, observing and ending the processes of trials."""
