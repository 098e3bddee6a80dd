"""What users call, each as one function."""
