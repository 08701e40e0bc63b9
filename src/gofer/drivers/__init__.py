"""Jobs, and the two drivers that carry them out: one blocking, one on asyncio."""
