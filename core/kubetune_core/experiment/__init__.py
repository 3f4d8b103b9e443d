"""Operations on an experiment: state transitions and summaries."""
