"""Success, coherence, inventory and curves from a log, for both the engine and the analysis."""
