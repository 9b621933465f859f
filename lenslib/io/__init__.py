"""Files and archives to containers and tables."""
