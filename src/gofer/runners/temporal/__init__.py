"""Workers, through Temporal."""
