"""Where running processes have their threads and pages, read from outside through `/proc`."""
