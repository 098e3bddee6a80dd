"""RecBole's own names, as thin layers over what `run` uses. See docs/recbole.md."""
