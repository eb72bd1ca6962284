"""The sentences and tables that the terminal, the pages and the exports share."""
