"""Where sessions run when no caller waits for them: in this process, or on workers."""
