"""The field's published next-POI models. docs/models/rivals.md lists what is each paper's and what is ours."""
