"""What all compiled code shares: compilation and caching, vectors, threads, progress and atomic files."""
