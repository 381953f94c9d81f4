//! Separation of instantaneous mixtures.
