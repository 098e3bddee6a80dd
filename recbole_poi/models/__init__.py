"""Our models, the counting baselines, and what RecBole's stock models need in order to run."""
