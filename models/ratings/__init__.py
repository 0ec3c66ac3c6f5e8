"""The recommender: ordinal GHA, the incremental SVD and top-N."""
