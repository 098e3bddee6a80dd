"""Lists over HTTP. It needs the `serve` extra."""
