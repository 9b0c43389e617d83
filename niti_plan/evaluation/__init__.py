"""The benchmark runner, baselines, statistics and the policy audit."""
