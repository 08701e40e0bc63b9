"""The wire formats. Each turns a request into bytes and JSON into a reply, and does no IO."""
