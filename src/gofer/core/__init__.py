"""Plain data and the state machine. Nothing here does IO or reads a clock."""
