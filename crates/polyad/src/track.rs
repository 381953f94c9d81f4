//! Adaptive PARAFAC.
